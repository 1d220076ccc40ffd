"""Choose what runs: each backend is a target on one runner, with its tools found."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import repeat
from pathlib import Path
from typing import TypeVar

from rfverify.common.errors import InputError, MissingTool
from rfverify.generators.languages import Language
from rfverify.generators.languages.choices import chosen_languages, chosen_numbers
from rfverify.harness.report import Result
from rfverify.harness.settings import Settings
from rfverify.model.numbers import FLOAT32, FLOAT64, NumberFormat, number_format
from rfverify.runners.base import Runner
from rfverify.runners.process import ToolError
from rfverify.runners.registry import all_runners
from rfverify.runners.tools import VERSION_TIMEOUT, Found, Tool

E = TypeVar("E", bound=Exception)


@dataclass(frozen=True, eq=False)
class Backend:
    language: Language
    runner: Runner
    numbers: NumberFormat
    tools: Mapping[str, Found] = field(default_factory=dict)
    flags: Sequence[str] = ()
    required: bool = True
    """The user asked for it, so it is an error if it is missing or cannot hold the model."""
    missing: str | None = None
    """Which tool is absent, and how to get it."""
    broken: ToolError | None = None
    """A tool is there, but cannot even tell its version."""
    reads_constants: bool = True
    """False for code that need not export any, such as a netlist."""

    @property
    def label(self) -> str:
        return f"{self.language.name}-{self.runner.name}"

    @property
    def versions(self) -> dict[str, str]:
        return {Path(name).name: found.version for name, found in self.tools.items()}

    def new_result(self, mode: str) -> Result:
        return Result(
            self.language.name,
            self.runner.name,
            mode,
            self.numbers.name,
            required=self.required,
            lacks_tool=bool(self.missing),
            note=self.missing or "",
            flags=list(self.flags),
            tools=self.versions,
        )


def first_installed(settings: Settings, target: str) -> Backend:
    """The target's first installed backend, or a missing one if none is installed."""
    backends = choose_backends(replace(settings, targets=[target]))
    return min(backends, key=lambda backend: bool(backend.missing))


def choose_backends(settings: Settings, *, any_numbers: bool = False) -> list[Backend]:
    """With `any_numbers`, a runner without float64 gets float32 instead of being refused."""
    known = all_runners()
    for name in settings.runners:
        if name.lower() not in known and name not in known:
            raise InputError(f"unknown runner {name!r}; the runners are {', '.join(known)}")
    named = [known[name] for name in dict.fromkeys(n if n in known else n.lower() for n in settings.runners)]
    languages = chosen_languages(
        settings.targets or [t for runner in named for t in runner.targets] or ["all"], settings.code
    )
    for runner in named:
        if not any(record.name in runner.targets for record in languages):
            raise InputError(
                f"the runner {runner.name} is for {' and '.join(runner.targets)}, which is not a chosen target"
            )
    formats = chosen_numbers(languages, settings.numbers)
    hosts = [runner for runner in known.values() if runner.is_host]
    runners_of = {
        record.name: [r for r in named if record.name in r.targets]
        or [r for r in hosts if record.name in r.targets]
        for record in languages
    }
    runners = [runner for some in runners_of.values() for runner in some]
    for option in settings.flags:
        if settings.flags[option] and not any(runner.flags_option == option for runner in runners):
            raise InputError(f"none of the chosen runners takes --{option}")
    found = find_tools([tool for runner in runners for tool in runner.tools], settings.timeout)

    backends = []
    for record in languages:
        numbers = formats[record.name]
        missing = [_first(found, runner, MissingTool) for runner in runners_of[record.name]]
        for runner, absence in zip(runners_of[record.name], missing, strict=True):
            lacks_format = numbers == FLOAT64 and not runner.has_float64
            if lacks_format and not any_numbers:
                raise InputError(
                    f"{runner.name} cannot compute in float64; add --numbers float32, or an integer format"
                )
            backend = Backend(
                record,
                runner,
                FLOAT32 if lacks_format else numbers,
                tools={tool.name: one for tool in runner.tools if isinstance(one := found[tool], Found)},
                flags=tuple(settings.flags.get(runner.flags_option or "", ())),
                # A named target needs one of its runners, not all.
                required=runner in named or (bool(settings.targets) and (not absence or all(missing))),
                missing=str(absence) if absence else None,
                broken=_first(found, runner, ToolError),
            )
            backends.append(backend)
    # A format or flags that were asked for are not checked unless some runner that takes them runs.
    takers = [[one for one in backends if one.numbers == number_format(name)] for name in settings.numbers]
    takers += [
        [one for one in backends if one.flags and one.runner.flags_option == o] for o in settings.flags
    ]
    lacking = [backend for some in takers if all(backend.missing for backend in some) for backend in some]
    return [replace(backend, required=True) if backend in lacking else backend for backend in backends]


def by_format(backends: Iterable[Backend]) -> dict[NumberFormat, list[Backend]]:
    """The installed backends of each number format. Hardware comes first, since long jobs should start early."""
    groups: dict[NumberFormat, list[Backend]] = {}
    for backend in sorted(backends, key=lambda backend: not backend.language.is_hardware):
        if not backend.missing:
            groups.setdefault(backend.numbers, []).append(backend)
    return groups


def find_tools(tools: Iterable[Tool], timeout: float | None) -> dict[Tool, Found | Exception]:
    def find(tool: Tool, seconds: float) -> Found | Exception:
        try:
            return tool.find(seconds)
        except (MissingTool, ToolError) as error:
            return error

    distinct = list(dict.fromkeys(tools))
    with ThreadPoolExecutor(16) as pool:
        return dict(zip(distinct, pool.map(find, distinct, repeat(timeout or VERSION_TIMEOUT)), strict=True))


def _first(found: Mapping[Tool, Found | Exception], runner: Runner, kind: type[E]) -> E | None:
    return next((result for tool in runner.tools if isinstance(result := found[tool], kind)), None)
