"""Lay a program out as a core of the chosen shape, and give the HDL templates what they print."""

from functools import partial
from typing import Any

from rfverify.generators.hardware.conditions import Features, hdl_test
from rfverify.generators.hardware.datapath import class_alone, datapath
from rfverify.generators.hardware.pipeline import LEVELS_PER_STAGE, pipeline
from rfverify.generators.hardware.state_machine import state_machine
from rfverify.generators.hardware.streams import Ports, is_clocked
from rfverify.generators.languages.spec import CodeSpec
from rfverify.generators.lowering.cascades import Limits, cascades
from rfverify.generators.lowering.input_notes import label_notes
from rfverify.generators.lowering.program import Program
from rfverify.generators.lowering.pruning import pruned
from rfverify.generators.lowering.remarks import Remarks


def core(program: Program, spec: CodeSpec, hdl: str) -> dict[str, Any]:
    ports, features = Ports.of(program.forest, spec.numbers, spec.options), Features(program.types, hdl)
    program = program.once(pruned) if is_clocked(spec.shape) else program
    limits = Limits(depth=LEVELS_PER_STAGE) if spec.shape == "fast" else spec.language.limits
    path = datapath(program, cascades(program, spec.options.layout, limits))
    path = class_alone(path) if spec.options.class_alone else path
    remarks, test = Remarks(program), partial(hdl_test, program, features)
    context: dict[str, Any] = {
        "path": path,
        "remarks": remarks,
        "label_notes": list(label_notes(program.forest)),
        "leaf_remark": (lambda leaf: remarks.choice(path.choices[leaf])) if path.choices else remarks.amount,
        "test": test,
        "ports": ports,
        "outputs": ports.shows,
        "features": features,
        "compared": features.compared,
        "timing": None,
        "pipeline": None,
    }
    match spec.shape:
        case "nested":
            pass
        case "fast":
            staged = pipeline(path, test, features.compared.bits)
            context |= {"path": staged.path, "timing": staged.timing}
            context |= {"pipeline": staged, "test": staged.conditions.get}
        case "compact":
            machine = state_machine(program, path, features.compared)
            context |= {"machine": machine, "path": machine.path, "timing": machine.timing}
    return context | {"exports": path.exports | ports.constants(context["timing"])}
