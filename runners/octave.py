"""MATLAB code under GNU Octave."""

from rfverify.common.arrays import Words
from rfverify.runners.base import Build, Runner
from rfverify.runners.tools import Tool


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
        return build.results(build.execute("octave", *options, "driver.m"))
