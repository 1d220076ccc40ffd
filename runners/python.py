"""Python and Structured Text, each in an interpreter process of its own. They need no toolchain."""

import sys

from rfverify.common.arrays import Words
from rfverify.runners.base import Build, Runner
from rfverify.runners.tools import Tool

_PYTHON = Tool(sys.executable, "Python")


class PythonRunner(Runner):
    name = "python"
    targets = ("python",)
    tools = (_PYTHON,)
    cost = 0.3

    def run(self, build: Build) -> list[Words]:
        build.write_samples()
        build.write_driver("driver.py")
        # -I and -S leave the code nothing but the standard library.
        warnings = ["-W", "error"] if build.strict else []
        return build.results(build.execute(_PYTHON.name, "-I", "-S", "-B", *warnings, "driver.py"))


class StructuredTextRunner(Runner):
    name = "st"
    targets = ("st",)
    tools = (_PYTHON,)
    batch_rows = 25_000
    cost = 2
    is_slow = True

    def run(self, build: Build) -> list[Words]:
        build.write_samples()
        build.write_driver("driver_st.py")
        return build.results(build.execute(_PYTHON.name, "driver_st.py"))
