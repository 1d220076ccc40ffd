"""What every command that gives a verdict can be told."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rfverify.common.errors import InputError
from rfverify.common.options import Allowance, CodeOptions

Progress = Callable[[int, int], None]
"""Called with the work done so far and the work in all."""


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Settings:
    targets: Sequence[str] = ()
    runners: Sequence[str] = ()
    numbers: Sequence[str] = ()
    """At most one floating-point format, for software, and one fixed-point format, for hardware."""
    flags: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The user's compiler flags, by option name, such as "cflags"."""
    code: CodeOptions = field(default_factory=CodeOptions)
    max_changed: Allowance = field(default_factory=Allowance)
    seed: int = 0
    jobs: int = field(default_factory=available_cores)
    timeout: float | None = None
    """Seconds for each tool's process. By default it grows with the build."""
    batch_size: int | None = None
    out: Path = Path("rfverify-out")
    progress: Progress = lambda done, total: None
    status: Callable[[str], None] = lambda step: None
    """Told what a long piece of work is doing now."""

    def __post_init__(self) -> None:
        if self.timeout is not None and not 0 < self.timeout < math.inf:
            raise InputError(f"timeout must be more than 0 seconds, not {self.timeout}")

    def require_no_build(self) -> None:
        if self.targets or self.runners or any(self.flags.values()):
            raise InputError("a binary is built already, so it takes no --target, --runner or compiler flags")
