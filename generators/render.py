"""Print a program in a language."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from rfverify.common.writing import sealed
from rfverify.generators.languages import Language, literals
from rfverify.generators.languages.spec import CodeSpec, header
from rfverify.generators.lowering import interface
from rfverify.generators.lowering.program import Program
from rfverify.generators.lowering.remarks import Remarks
from rfverify.generators.shapes import shaped
from rfverify.model.forest import Forest
from rfverify.model.numbers import NumberFormat


def render(program: Program, spec: CodeSpec) -> dict[str, str]:
    """The files to ship, by name."""
    forest, numbers, language, name = program.forest, spec.numbers, spec.language, spec.options.name
    context: dict[str, Any] = {
        "name": name,
        "stem": language.stem(name),
        "header": header(spec, forest),
        "forest": forest,
        "package": spec.options.package,
        "shape": spec.options.shape,
        "dialect": spec.options.dialect,
        "outputs": program.outputs,
        "about": interface.descriptions(program),
        "lookups": interface.lookups(forest),
        "remarks": Remarks(program, numbers),
    }
    context |= shaped(program, spec)
    templates = environment(language, numbers)
    return {
        file: sealed(templates.get_template(f"forest.{suffix}.j2").render(context))
        for file, suffix in zip(spec.file_names, language.suffixes, strict=True)
    }


def render_task(forest: Forest, spec: CodeSpec) -> dict[str, str]:
    """The file that runs a PLC's block once in every sampling time, if there is one."""
    language, name = spec.language, spec.options.name
    if not (language.has_tasks and forest.sampling_time):
        return {}
    context = {
        "name": name,
        "dialect": spec.options.dialect,
        "header": header(spec, forest),
        "forest": forest,
        "outputs": forest.meaning.outputs(spec.numbers),
    }
    template = environment(language, spec.numbers).get_template("plc/task.st.j2")
    return {language.file_names(f"{name}_task")[-1]: sealed(template.render(context))}


def templates_of(package: str) -> Environment:
    """Jinja set up for source code, on the package's templates folder."""
    return Environment(
        loader=PackageLoader(package),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
        optimized=False,  # Folding constants takes a quarter of the time to compile, and gains nothing here.
    )


@cache
def environment(language: Language, numbers: NumberFormat) -> Environment:
    """The templates, with one language's spelling of one number format."""
    templates = templates_of("rfverify.generators")
    templates.globals |= {
        "numbers": numbers,
        "zip": zip,
        "types": language.types,
        "extension": language.extension or language.suffixes[-1],
        **language.helpers,
        **language.type_names(numbers),
    }
    templates.filters |= {
        "text": lambda value: language.text(str(value)),
        "ascii": ascii,
        "through": lambda value, function: function(value),  # Jinja calls a filter faster than a function.
        "sentence": lambda text: text[0].upper() + text[1:],
        "signed": literals.verilog_signed,
        "unsigned": literals.verilog_unsigned,
        "sized": literals.verilog_sized,
        "bits": literals.vhdl_bits,
    }
    if spell := language.literal:
        templates.filters["number"] = lambda value: spell(value, numbers.result)
    return templates
