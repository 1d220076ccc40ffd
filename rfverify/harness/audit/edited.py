"""Read a file that rfverify emitted and someone may have edited."""

import operator
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rfverify.common.errors import InputError
from rfverify.common.reading import reading
from rfverify.generators.comments import COMMENTS, STRINGS
from rfverify.generators.languages import LANGUAGES
from rfverify.generators.languages.choices import chosen_numbers, language
from rfverify.generators.languages.spec import CodeSpec, read_spec
from rfverify.generators.lowering.program import AboveLimit, Program, lower
from rfverify.generators.render import render
from rfverify.harness.audit.constants import lines_of
from rfverify.harness.engine.header import misstated, understated
from rfverify.model.forest import Forest
from rfverify.model.numbers import FLOAT32, FLOAT64, NumberFormat
from rfverify.oracle.ports import nearest
from rfverify.runners.foreign.base import Code
from rfverify.runners.plc import StError, plain_text

GENERATOR = "rfverify"

_STRINGS = STRINGS | {
    # An apostrophe is also a literal's base in Verilog, an attribute in VHDL and a transpose in MATLAB.
    "verilog": STRINGS["c"],
    "sv": STRINGS["c"],
    "vhdl": r"""'"'|"[^"\n]*\"""",
    "matlab": r""""[^"\n]*"|(?<![\w)\]}.'])'(?:''|[^'\n])*'""",
    "python": r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""",
    "st": r""""(?:\$.|[^"$\n])*"|'(?:\$.|[^'$\n])*'""",
}
_NEVER_COMPILED = r"#\s*if\s+0\b(?=[ \t]*(?:[\r\n]|//)).*?#\s*(?:else|elif|endif)"
_COMMENTS = {target: f"{comment}|{_NEVER_COMPILED}" for target, comment in COMMENTS.items()} | {
    "verilog": COMMENTS["c"],
    "sv": COMMENTS["c"],
    "python": r"#[^\r\n]*|(?P<quotes>\"{3}|'{3})(?:\\.|[^\\])*?(?P=quotes)",
    # A block opens and closes only on a line of its own. Octave also takes # for %.
    "matlab": r"(?m:^[ \t]*[%#]\{[ \t]*\r?$.*?^[ \t]*[%#]\}[ \t]*\r?$)|[%#][^\r\n]*",
    "vhdl": r"--[^\r\n]*|/\*.*?\*/",
    "st": r"\(\*.*?\*\)",
}
_NUMBER = re.compile(
    r"""(?i)-?\d+'s?[bdh]\w+|x?"[0-9a-f]+"|(?<![\w.])(?P<decimal>-?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)[ful]*"""
)
Number = float | str


class _Line(NamedTuple):
    text: str
    form: str
    """With its numbers taken out."""
    numbers: list[Number]


class _Rewriting(NamedTuple):
    lost: Sequence[_Line] = ()
    """Those of `ours` that the code lacks."""
    new: Sequence[_Line] = ()
    hidden: Sequence[_Line] = ()
    """New lines that seem to lie in a comment. Where a line is lost they count, since that may be a misreading."""
    ours: Sequence[str] = ()
    """The emitted lines that hold the number in question."""
    others: Sequence[str] = ()
    """The same lines, with another number."""
    is_float32: bool = False


def read_emitted(source: Path, target: str | None, numbers: NumberFormat | None) -> Code:
    """What the file says of itself is used unless the user says otherwise."""
    suffix = source.suffix.lower().removeprefix(".")
    target = target or next((key for key, record in LANGUAGES.items() if suffix in record.extensions), None)
    if target is None:
        raise InputError(f"the name {source.name} does not say which language it is: add --target")
    record = language(target)
    is_header = suffix in record.suffixes[:-1]
    main = source.with_suffix(f".{record.suffixes[-1]}") if is_header else source
    text = _read(main)
    spec, _ = read_spec(text, record)
    headers = spec.file_names[:-1]
    if is_header and source.name not in headers:
        raise InputError(f"{main} is built with {headers[0]}, and not with {source.name}")
    texts = [*(_read(source.with_name(header)) for header in headers), text]
    files = {file: text.encode() for file, text in zip(spec.file_names, texts, strict=True)}
    return Code(
        GENERATOR,
        record.name,
        chosen_numbers([record], [(numbers or spec.numbers).name])[record.name],
        files,
        spec.options.name,
    )


def _read(path: Path) -> str:
    """Decoded so that encoding gives the same bytes, since those are what is hashed and built."""
    with reading(path):
        try:
            return path.read_bytes().decode()
        except UnicodeDecodeError:
            raise InputError("it is not UTF-8 text") from None


def _header(code: Code) -> tuple[CodeSpec, str | None]:
    return read_spec(list(code.files.values())[-1].decode(), LANGUAGES[code.target])


def spec_of(code: Code) -> CodeSpec:
    return replace(_header(code)[0], numbers=code.numbers)


def is_stale(code: Code, forest: Forest) -> bool:
    return _header(code)[1] not in (None, forest.digest)


def _rendered(program: Program, code: Code) -> dict[str, bytes]:
    return {name: text.encode() for name, text in render(program, spec_of(code)).items()}


def _emitted(forest: Forest, code: Code) -> dict[str, bytes]:
    return _rendered(lower(forest, code.numbers), code)


def is_edited(code: Code, forest: Forest) -> bool:
    return _emitted(forest, code) != code.files


def require_scores_if_edited(code: Code, forest: Forest) -> None:
    """An edit to a leaf or to the rule for ties changes the class on too few inputs for samples to find."""
    if not spec_of(code).options.class_alone:
        return
    given = {name: data.replace(b"\r\n", b"\n") for name, data in code.files.items()}
    if given != _emitted(forest, code):
        raise InputError(
            "this core is not as rfverify emits it, and gives only the class, which hides most wrong leaves. "
            "The samples showed no fault, but cannot clear it: use `rfverify prove --source`"
        )


def edits(code: Code, forest: Forest) -> tuple[list[str], list[str]]:
    """The lines that rfverify did not emit, and notes that say how far the code is from its own."""
    if (emitted := _emitted(forest, code)) == code.files:
        return [], ["the code is byte for byte what rfverify emits for this model"]
    theirs, ours = lines_of(code.files.values()), lines_of(emitted.values())
    extent = (
        f"lines added or changed: {(theirs - ours).total():,}; removed or changed: {(ours - theirs).total():,}"
        if theirs != ours
        else "lines were moved or spaced otherwise"
    )
    notes = [
        f"{extent}. Samples cannot rule out an edit that waits for some other input, so read those lines"
        + (
            ", or use `rfverify prove --source`"
            if LANGUAGES[code.target].is_hardware or code.target in ("c", "cpp", "rust")
            else ""
        )
    ]
    if is_stale(code, forest):
        notes.append("the file's header names another model, or this one in another --mode")
    return list(theirs - ours), notes


def misstatement(code: Code, forest: Forest) -> str | None:
    given, ours = (b"".join(files.values()).decode() for files in (code.files, _emitted(forest, code)))
    return misstated(given, ours) or understated(given, ours)


def changed_decisions(code: Code, forest: Forest) -> list[str]:
    """The lines that hold another cut-off or a smaller majority than rfverify emits.

    No sample may lie near enough to show such an edit.
    """
    program = lower(forest, code.numbers)
    found = []
    if step := program.step(AboveLimit):
        moved = step.limit + 1 if isinstance(step.limit, int) else 0.25 + (step.limit == 0.25)
        lines = _rewritten(code, program, program.with_step(AboveLimit(moved)))
        found += _with_wrong_numbers(lines, operator.ne) or _gone_with_its_number(lines, program)
    if program.adds == "class" and program.majority > 1:
        lines = _rewritten(code, program, replace(program, stops_at=program.majority - 1))
        found += _with_wrong_numbers(lines, _is_less)
    return found


def _with_wrong_numbers(lines: _Rewriting, is_wrong: Callable[[Number, Number], bool]) -> list[str]:
    """A right line that is still there excuses no wrong one, since it may be dead, as under an #ifdef."""
    rights = [_line(text, lines.is_float32) for text in lines.ours]
    lost, new = ({(line.form, *line.numbers) for line in part} for part in (lines.lost, lines.new))
    found = []
    for line in (*lines.new, *(lines.hidden if lost - new else ())):
        expected = [right.numbers for right in rights if right.form == line.form]
        if expected and all(any(map(is_wrong, line.numbers, numbers)) for numbers in expected):
            found.append(line.text)
    return found


def _gone_with_its_number(lines: _Rewriting, program: Program) -> list[str]:
    """The single call's cut-off line, if no new line has its number. It may have got a name, or been wrapped."""
    if not lines.lost or lines.lost[0].text != lines.ours[0]:
        return []

    def numbers(*texts: str) -> Counter[Number]:
        # A declared float32 needs no suffix, and after a name, as in a #define, a sign reads as a subtraction.
        found = (one for text in texts for one in _line(text, program.types.sums == FLOAT32).numbers)
        return Counter(abs(one) if isinstance(one, float) else one for one in found)

    cutoff = numbers(lines.ours[0]) - numbers(*lines.others[:1])
    before, after = (numbers(*(line.text for line in part)) for part in (lines.lost, lines.new))
    # Once another number has come, a 0 or a 1 that stays as an index or a class is not the cut-off.
    if after - before:
        cutoff += Counter({number: max(before[number] - len(lines.lost), 0) for number in cutoff})
    return [lines.ours[0]] if cutoff - after else []


def changed_leaves(code: Code, forest: Forest) -> list[str]:
    """The lines that hold other leaves than rfverify emits.

    A sum's rounding, or a mean's, can hide a leaf's last place on every sample and not on every input.
    """
    program = lower(forest, code.numbers)
    if program.adds == "class":
        return []
    lost, new, hidden, *_ = _rewritten(
        code, program, replace(program, leaf=list(map(_other_leaf, program.leaf)))
    )
    # Counted over all lines, so that a table may be wrapped anew.
    before, after = (Counter(number for line in lines for number in line.numbers) for lines in (lost, new))
    gone = before - after
    forms = {line.form for line in lost if gone.keys() & line.numbers}
    return [line.text for line in (*new, *hidden) if line.form in forms]


def _other_leaf(leaf: Any) -> Any:
    """One that fits the same type. Unlike leaves stay unlike, so that the trees keep their shape."""
    if isinstance(leaf, int):
        return leaf ^ 1
    if isinstance(leaf, float):
        return leaf / 2 if abs(leaf) > 1e-30 else 0.3125
    return leaf and tuple((score, _other_leaf(amount)) for score, amount in leaf)


def _rewritten(code: Code, program: Program, other: Program) -> _Rewriting:
    """Emitting again with a number changed finds the lines that hold it."""
    if (emitted := _rendered(program, code)) == code.files:
        return _Rewriting()
    try:
        given, ours, others = (
            _statements(files, code.target) for files in (code.files, emitted, _rendered(other, code))
        )
        hidden = _lines_alone(code, emitted) - given - ours
    except StError:  # The runner reads the file in the same way, and reports it.
        return _Rewriting()
    # A literal has its context's type in these languages, and in the others only with the suffix f.
    is_float32 = code.target in ("rust", "st") and program.types.sums == FLOAT32

    def read(lines: Counter[str]) -> list[_Line]:
        return [_line(text, is_float32) for text in lines.elements()]

    lost, new = read((ours - others) & (ours - given)), read(given - ours)
    return _Rewriting(lost, new, read(hidden), list(ours - others), list(others - ours), is_float32)


def changed_directives(code: Code, forest: Forest) -> list[str]:
    """The preprocessor's lines that are not rfverify's. With those, two compilers may read different programs."""
    if code.target not in ("c", "cpp", "rust"):
        return []
    emitted = _emitted(forest, code)
    given = _statements(code.files, code.target) - _statements(emitted, code.target)
    return [line for line in given | _lines_alone(code, emitted) if line.startswith("#")]


def _statements(files: Mapping[str, bytes], target: str) -> Counter[str]:
    """The lines, without comments."""
    return Counter(map(str.strip, _without_comments(_text(files, target), target).splitlines()))


def _lines_alone(code: Code, emitted: Mapping[str, bytes]) -> Counter[str]:
    """The lines that were not emitted, each read alone, so that nothing on another line can hide it."""
    given, ours = (
        Counter(map(str.strip, _text(files, code.target).splitlines())) for files in (code.files, emitted)
    )
    return Counter(_without_comments(line, code.target).strip() for line in (given - ours).elements())


def _text(files: Mapping[str, bytes], target: str) -> str:
    texts = {name: data.decode("utf-8-sig") for name, data in files.items()}
    return "\n".join(plain_text(name, text)[0] if target == "st" else text for name, text in texts.items())


def _without_comments(text: str, target: str) -> str:
    pattern = f"(?s)(?:{_COMMENTS[target]})|(?P<string>{_STRINGS[target]})"
    return re.sub(pattern, lambda found: found["string"] or " ", text)


def _line(text: str, is_float32: bool) -> _Line:
    """A literal of hardware's stays text."""
    line = re.sub(r"\s+(?!\w)|(?<!\w)\s+", "", " ".join(text.split()))
    return _Line(text, _NUMBER.sub("#", line), [_value(one, is_float32) for one in _NUMBER.finditer(line)])


def _value(literal: re.Match[str], is_float32: bool) -> Number:
    if not literal["decimal"]:
        return literal[0].lower()
    numbers = FLOAT32 if is_float32 or literal[0].lower().endswith("f") else FLOAT64
    return float(nearest(np.array([float(literal["decimal"])]), numbers)[0])


def _is_less(given: Number, ours: Number) -> bool:
    return isinstance(given, float) and isinstance(ours, float) and given < ours
