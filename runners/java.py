"""Java under javac and its virtual machine."""

import re

from rfverify.common.arrays import Words
from rfverify.runners.base import Build, Runner
from rfverify.runners.tools import Tool

_JDK = "the Debian package default-jdk-headless"
_QUICK_START = ("-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xss16m")
# In an ASCII locale, Java cannot find a folder that has other letters in its path.
_LOCALE = {"LC_ALL": "C.UTF-8"}


def _packaged_classes(build: Build) -> list[str]:
    """Read from the code itself, since its user may have moved it to another package."""
    return [
        f"{package[1]}.{build.language.stem(unit.name)}"
        for unit, source in zip(build.units, build.sources, strict=True)
        if (package := re.search(r"(?m)^package\s+([\w.]+)\s*;", unit.files[source]))
    ]


class JavaRunner(Runner):
    name = "javac"
    targets = ("java",)
    # Before 17, a virtual machine may compute with a wider exponent than the code asks for.
    tools = (Tool("javac", _JDK, minimum="17"), Tool("java", _JDK, minimum="17"))
    flags_option = "javacflags"
    batch_rows = 60_000
    cost = 1.5
    calls_batches = True

    def run(self, build: Build) -> list[Words]:
        build.write_samples()
        build.write_driver("Driver.java", imports=_packaged_classes(build))
        machine = [f"-J{option}" for option in (*_QUICK_START, "-XX:TieredStopAtLevel=1")]
        warnings = ["-Xlint:all,-options", "-Werror"] if build.strict else []
        options = ["-proc:none", "-cp", ".", "-d", ".", "-encoding", "UTF-8", *warnings, *build.flags]
        build.execute("javac", *machine, *options, "Driver.java", *build.sources, env=_LOCALE)
        return build.results(build.execute("java", *_QUICK_START, "-cp", ".", "Driver", env=_LOCALE))
