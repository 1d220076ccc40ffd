"""Find a program: the first that is new enough, on PATH and then in the set-up script's folder."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from rfverify.common.errors import MissingTool
from rfverify.runners.process import Output, ToolError, excerpt, run_process

VERSION_TIMEOUT = 30.0


@dataclass(frozen=True)
class Found:
    path: str
    version: str


def tools_folder() -> Path:
    """Where ci/setup puts the programs that the system's packages lack."""
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "rfverify/tools/bin"


@dataclass(frozen=True)
class Tool:
    name: str
    install: str
    """What to install to get it, such as a Debian package's name."""
    minimum: str = ""
    version_flag: str | None = "--version"
    """None for a program that cannot tell its version."""
    lacks: Callable[[str], str | None] = lambda path: None
    """What else makes the program at a path unfit, if anything."""

    def find(self, timeout: float = VERSION_TIMEOUT) -> Found:
        """Raise `MissingTool` if there is none. One that is there but broken is a `ToolError`."""
        unfit = []
        folders = [*os.get_exec_path(), str(tools_folder())]
        for path in dict.fromkeys(filter(None, (shutil.which(self.name, path=folder) for folder in folders))):
            found = Found(str(Path(path).absolute()), self._version(path, timeout))
            if _ordered(found.version) < _ordered(self.minimum):
                unfit.append(f"{path} is {found.version}, older than {self.minimum}")
            elif lack := self.lacks(path):
                unfit.append(f"{path} lacks {lack}")
            else:
                return found
        raise MissingTool(
            f"{unfit[0] if unfit else self.name + ' is not installed'}; it comes with {self.install}"
        )

    def _version(self, path: str, timeout: float) -> str:
        if self.version_flag is None:
            return "unknown"
        output = ask(path, self.version_flag, timeout=timeout)
        text = excerpt(output.stdout + b"\n" + output.stderr)
        # The vendor's own numbering is in brackets, as in "gcc (15:12.2.rel1-1) 12.2.1".
        if match := re.search(
            r"(?<![\w.])\d+(\.\d+)+|(?<=^javac )\d+|(?<=^openjdk )\d+", re.sub(r"\(.*?\)", "", text)
        ):
            return match[0]
        raise ToolError(f"{self.name} did not tell its version", f"$ {path} {self.version_flag}\n{text}")


class Package(Tool):
    """A Python package that a runner imports. It must be in rfverify's own environment."""

    def find(self, timeout: float = VERSION_TIMEOUT) -> Found:
        try:
            package = metadata.distribution(self.name)
        except metadata.PackageNotFoundError:
            problem = "is not installed"
        else:
            if _ordered(package.version) >= _ordered(self.minimum):
                return Found(str(package.locate_file(self.name)), package.version)
            problem = f"is {package.version}, older than {self.minimum}"
        raise MissingTool(f"the Python package {self.name} {problem}; it comes with {self.install}")


def ask(path: str, *arguments: str, timeout: float = VERSION_TIMEOUT) -> Output:
    """Ask a program about itself, where the builds are made.

    A wrapper, such as rustup's or pyenv's, chooses its version by the folder, the environment and its own settings.
    So no answer is kept for the next check, either.
    """
    return run_process(
        [str(Path(path).absolute()), *arguments], timeout=timeout, cwd=Path(tempfile.gettempdir())
    )


def _ordered(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", version)]
