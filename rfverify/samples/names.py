"""Match a table's headings to the names that are wanted."""

import re
from collections import defaultdict
from collections.abc import Sequence
from unicodedata import normalize

from rfverify.common.errors import InputError
from rfverify.model.columns import shown

_SYMBOLS = "m|g|s|A|K|mol|Hz|N|Pa|J|W|Wh|Ah|VA|var|V|F|H|S|T|Ω|[Oo]hms?|[Ll]|bar|rad|lx"
_WORDS = (
    r"(?:°|deg(?:rees?)?) ?[CF]?|C|%(?: ?RH)?|RH|‰|pp[mb]|sec(?:onds?)?|min|h|hr|d|rpm|U|psi|atm|mmHg|dBA?|Nm|"
    r"lpm|gpm|in|ft|lbs?|mph|t|pH|volts?|amps?|met(?:er|re)s?|counts?|kpa|hpa"
)
_FACTOR = rf"(?:[pnuμmcdhkMG]?(?:{_SYMBOLS})|(?i:{_WORDS}))(?:\^?[-\u2212]?[1-3])?"
NO_UNIT = re.compile(r"\(?[-\u2013\u2014\u2212]+\)?")
_UNIT = re.compile(rf"{NO_UNIT.pattern}|\[.*[^\d\s].*\]|\(?(?:1/)?{_FACTOR}(?:[/*· ]{_FACTOR})*\)?")
_WITH_UNIT = re.compile(r"(.+?)(?:\s*(\[.*\]|\(.*\))|(?: / | in |, )(.+))")
_DEFAULT_NAME = re.compile(r"(|var|var1_|v|x|col|column|feature|f)[_ ]?([0-9]{1,9})", re.IGNORECASE)


def is_unit(text: str) -> bool:
    return len(text) < 40 and _UNIT.fullmatch(normalize("NFKC", text)) is not None


def name_key(name: str) -> str:
    """A name without what people vary: letter case, spaces, underscores, numpy's comment sign."""
    return re.sub(r"^#|[\s_]+", "", normalize("NFKC", name).casefold())


def split_unit(heading: str) -> tuple[str, str]:
    """`flow [l/min]` as the name's key and what may be its unit."""
    match = _WITH_UNIT.fullmatch(heading[:200])
    return (name_key(match[1]), match[2] or match[3]) if match else (name_key(heading), "")


def is_index_name(name: str) -> bool:
    """Whether this is how pandas, R, MATLAB or a spreadsheet heads a column of row numbers."""
    return re.fullmatch(r"|unnamed:\d+|index|idx|row|no\.?|nr\.?", name_key(name)) is not None


def are_default_names(headings: Sequence[str]) -> bool:
    """Whether these only count the columns, as pandas' 0, 1, MATLAB's Var1, Var2 and R's V1, V2 do."""
    matches = [match for heading in headings if (match := _DEFAULT_NAME.fullmatch(heading))]
    counts = [int(match[2]) for match in matches]
    alike = len(matches) == len(headings) and len({match[1] for match in matches}) == 1
    return alike and counts == sorted(set(counts))


def match_columns(header: Sequence[str], wanted: Sequence[str]) -> list[int | None]:
    """Where each wanted name is in the header: spelt exactly, or else loosely, or else with a unit."""
    exact, loose, stems = defaultdict(list), defaultdict(list), defaultdict(list)
    for position, name in enumerate(header):
        exact[name].append(position)
        loose[name_key(name)].append(position)
        stems[split_unit(name)[0]].append(position)
    found: list[int | None] = []
    taken: dict[int, str] = {}
    for name in wanted:
        places = exact.get(name) or loose.get(name_key(name), [])
        if not places and any(is_unit(split_unit(header[at])[1]) for at in stems[name_key(name)]):
            places = stems[name_key(name)]
        if len(places) > 1:
            raise InputError(f"columns {places[0] + 1} and {places[1] + 1} are both named {shown(name)}")
        if places and places[0] in taken:
            raise InputError(f"column {places[0] + 1} could be {shown(taken[places[0]])} or {shown(name)}")
        taken |= dict.fromkeys(places, name)
        found.append(places[0] if places else None)
    return found
