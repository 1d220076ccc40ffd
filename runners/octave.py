"""MATLAB code under GNU Octave."""

from rfverify.common.arrays import Words
from rfverify.runners.base import Build, Runner
from rfverify.runners.tools import Tool

# Octave spends a quarter of its time in malloc and free. With these, glibc keeps more freed blocks at hand.
_ALLOCATOR = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=4000:glibc.malloc.mxfast=0"}


class OctaveRunner(Runner):
    name = "octave"
    targets = ("matlab",)
    tools = (Tool("octave", "the Debian package octave", minimum="6"),)
    cost = 6
    is_slow = True

    def run(self, build: Build) -> list[Words]:
        build.write_samples()
        build.write_driver("driver.m")
        options = ("--no-window-system", "--norc", "--no-history", "--quiet")
        return build.results(build.execute("octave", *options, "driver.m", env=_ALLOCATOR))
