"""Every name that could clash is refused or works. Candidates come from our own code and from the toolchains."""

import re
import subprocess
from pathlib import Path

import pytest

import rfverify
from rfverify.common.options import MODES, CodeOptions
from rfverify.generators.languages import LANGUAGES
from rfverify.generators.languages.choices import check_options
from rfverify.harness.engine.backends import choose_backends
from rfverify.harness.engine.build_pool import BuildPool
from rfverify.harness.engine.stumps import BOTH_SIDES
from rfverify.harness.engine.trials import Trial
from rfverify.harness.settings import Settings
from rfverify.model.numbers import FLOAT32, FLOAT64
from tests.support import ONE_RUNNER_EACH, ROOT, assert_agree, grown, need, outcomes

OCTAVE = ("octave", "--norc", "--no-history", "--quiet", "--no-window-system")
TRAP = "function varargout = {0}(varargin)\n fprintf(2, '{0} was called'); error('stop');\nend\n"
ISO_C = """assert complex ctype errno fenv float inttypes limits locale math setjmp signal stdarg stddef stdint stdio
    stdlib string time uchar wchar wctype"""
# What the header and its testbench include, and <cmath>. Here g++ adds glibc's own names.
CPP_HEADERS = "array cfloat cstddef limits inttypes.h stdio.h stdlib.h string.h cmath math.h"


def small(mode):
    forest = grown(mode, trees=2, splits=1, features=1, classes=2)
    return forest.replace(sampling_time=1, feature_names=["µ"])


def execute(*command, source=None):
    return subprocess.run(command, input=source, capture_output=True, text=True, timeout=120)


def accepted(target, text):
    """The words of the text that `--name` takes, once each even where case does not count."""
    language, names = LANGUAGES[target], {}
    for word in sorted(set(re.findall(r"\b[A-Za-z]\w*", text)), reverse=True):
        try:
            check_options(language, CodeOptions(word))
        except rfverify.InputError:
            continue
        names[language.stem(word).lower()] = word
    return sorted(names.values())


def own_words(target):
    """The words of the emitted code, its testbench and the runner's driver, less comments and numbers."""
    suffix = {"cpp": "c", "sv": "v", "st": "py"}.get(target) or LANGUAGES[target].suffixes[-1]
    texts = [path.read_text() for path in ROOT.glob(f"runners/templates/[Ddb]*.{suffix}.j2")]
    texts += [text for mode in MODES for text in rfverify.emit(small(mode), target, testbench=True).values()]
    noise = r"(//|--|%|#) .*|\{[%#].*?[%#]\}|\b([0-9a-fA-F]{5,}|(?i:forest)\w+)\b"
    return re.sub(noise, " ", "\n".join(texts))


def assert_names_work(target, runner, names):
    need(runner)
    trial = Trial(small("vote"), LANGUAGES[target].default_numbers, BOTH_SIDES)
    settings = Settings(targets=[target], runners=[runner])
    with BuildPool(settings) as builds:
        results = builds.attempt(
            *choose_backends(settings), [trial.renamed(name) for name in names], culprits=20
        )
    assert [result.trial.name for result in results if result.failed and result.blamed] == []
    assert_agree(results)


# In C the name is only ever a prefix.
@pytest.mark.parametrize(("target", "runner"), [cell for cell in ONE_RUNNER_EACH if cell[0] != "c"])
def test_a_word_of_our_own_code_is_refused_or_works(target, runner):
    names = accepted(target, own_words(target))
    assert len(names) > 50
    assert_names_work(target, runner, names)


def test_words_that_only_verilator_minds_work():
    assert_names_work("sv", "verilator", ["queue", "stack", "register", "auto", "Vtop", "top", "errno"])


def test_a_class_of_java_lang_is_refused_or_works():
    need("javac")
    Path("List.java").write_text("""class List { public static void main(String[] none) throws Exception {
        var folder = java.nio.file.Path.of(java.net.URI.create("jrt:/java.base/java/lang"));
        java.nio.file.Files.list(folder).forEach(file -> System.out.println(file.getFileName())); } }""")
    classes = re.findall(r"(?m)^(\w+)\.class", execute("java", "List.java").stdout)
    names = accepted("java", " ".join(classes))
    assert {"Character", "Thread", "Process"} <= set(names)
    forest = small("vote")
    for name in names:
        rfverify.emit(forest, "java", "all", name=name, testbench=name == "Character")
    assert (
        execute(
            "javac", "-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC", *Path("all").glob("*.java")
        ).stderr
        == ""
    )


def test_no_function_that_octave_needs_for_our_code_can_be_hidden():
    need("octave")
    functions = execute(*OCTAVE, "--eval", "disp(char([__builtins__; __list_functions__]))").stdout
    names = accepted("matlab", functions)
    assert len(names) > 1000
    traps = {f"{name}.m": TRAP.format(name) for name in names}
    for file, text in traps.items():
        Path(file).write_text(text)
    for numbers in (FLOAT64, FLOAT32):
        code = rfverify.emit(small("vote"), "matlab", ".", numbers=numbers.name, testbench=True)
        done = execute(*OCTAVE, "--eval", "forest_tb")
        assert re.findall(r"(\w+) was called", done.stderr) == []
        assert done.stdout.startswith("PASS")
        assert_agree(
            outcomes("matlab", "octave", [Trial(small("vote"), numbers, BOTH_SIDES, sources=code | traps)])
        )


def cpp_clashes():
    """The accepted names that g++ will not take for a namespace."""
    iso, ours = (
        "".join(f"#include <{header}>\n" for header in headers)
        for headers in ([f"{name}.h" for name in ISO_C.split()], CPP_HEADERS.split())
    )
    compiler = Path(execute("g++", "-print-prog-name=cc1plus").stdout.strip()).read_bytes()
    built_in = b" ".join(re.findall(rb"__builtin_(\w+)", compiler)).decode()
    iso_text = execute("g++", "-xc", "-std=c17", "-E", "-dD", "-P", "-", source=iso).stdout
    our_text = execute("g++", "-xc++", "-std=gnu++17", "-E", "-dD", "-P", "-", source=ours).stdout
    macros = set(accepted("cpp", " ".join(re.findall(r"(?m)^#define (\w+)(?![\w(])", iso_text + our_text))))
    clashes = set(macros)
    for headers, text in ((iso, iso_text), (ours, f"{our_text} {built_in}")):
        names = [name for name in accepted("cpp", text) if name not in macros]
        source = f'{headers}#line 1 "names"\n' + "".join(f"namespace {name} {{}}\n" for name in names)
        log = execute("g++", "-xc++", "-std=gnu++17", "-fsyntax-only", "-", source=source).stderr
        clashes |= {names[int(line) - 1] for line in re.findall(r"(?m)^names:(\d+):\d+: [ew]", log)}
    return sorted(clashes)


def test_no_global_name_of_the_c_and_cpp_libraries_is_taken_for_a_namespace():
    need("g++")
    assert cpp_clashes() == [], "add these to generators/languages/cpp_globals.txt"
    assert accepted("cpp", "gamma y0 round tm EOF alarm pipe model") == ["alarm", "model", "pipe"]
