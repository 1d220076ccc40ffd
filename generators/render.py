"""Print a program in a language."""

from typing import Any

from rfverify.generators.environment import filled
from rfverify.generators.languages.spec import CodeSpec, header
from rfverify.generators.lowering import interface
from rfverify.generators.lowering.program import Program
from rfverify.generators.software.entry_points import Software
from rfverify.generators.software.printers import PRINTERS
from rfverify.model.forest import Forest


def render(program: Program, spec: CodeSpec) -> dict[str, str]:
    """The files to ship, by name."""
    forest, language = program.forest, spec.language
    context: dict[str, Any] = {
        "stem": language.stem(spec.options.name),
        "header": header(spec, forest),
        "forest": forest,
        "outputs": program.outputs,
        "about": interface.descriptions(program),
        "lookups": interface.lookups(forest),
        "counts": interface.counts(program),
        "scale": interface.scale(program),
    }
    if language.hdl:
        from rfverify.generators.hardware.core import core  # Software need not wait for this to load.

        context |= core(program, spec, language.hdl)
    else:
        code = Software(program, spec)
        printer = PRINTERS[language.name](code)
        context |= {"code": code, "printer": printer, "table": code.table, "columns": code.columns.values()}
        context |= {"encoder": code.encoder, "cell": printer.encoder_cell}
    files = zip(spec.file_names, language.suffixes, strict=True)
    return {file: filled(f"forest.{suffix}", spec, context) for file, suffix in files}


def render_task(forest: Forest, spec: CodeSpec) -> dict[str, str]:
    """The file that runs a PLC's block once in every sampling time, if there is one."""
    if not (spec.language.has_tasks and forest.sampling_time):
        return {}
    outputs = forest.combining.outputs(spec.numbers)
    context = {"header": header(spec, forest), "forest": forest, "outputs": outputs}
    return {spec.language.file_names(f"{spec.options.name}_task")[-1]: filled("plc/task.st", spec, context)}
