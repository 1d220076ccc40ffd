"""`rfverify emit`: the files to ship, by the same calls that make the files that are verified."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rfverify.common.arrays import Words
from rfverify.common.errors import CannotHold, InputError, StaleCode
from rfverify.common.options import Allowance, CodeOptions
from rfverify.common.writing import require_writable, write_files
from rfverify.generators.languages import Language
from rfverify.generators.languages.choices import chosen_languages, chosen_numbers
from rfverify.generators.languages.plc import period_warning
from rfverify.generators.languages.spec import CodeSpec
from rfverify.generators.lowering.program import lower
from rfverify.generators.render import render, render_task
from rfverify.generators.testbench import render_testbench
from rfverify.harness.commands.drift import changes_for_callers, drift
from rfverify.harness.fidelity.judge import Judge
from rfverify.importers.loading import Model
from rfverify.model.forest import Forest
from rfverify.model.numbers import NumberFormat
from rfverify.model.types import format_names
from rfverify.oracle.constants import exported
from rfverify.oracle.ports import nearest

if TYPE_CHECKING:
    from rfverify.oracle.witnesses.regions import Domain
    from rfverify.samples.loading import Samples

Emitted = dict[CodeSpec, dict[str, str]]
"""For each target, its files by name."""


def emit(
    model: Model,
    targets: Sequence[str],
    *,
    numbers: Sequence[str],
    code: CodeOptions,
    testbench: bool,
    samples: "Samples | None",
    max_changed: Allowance,
) -> tuple[Emitted, list[str]]:
    """The files, and notes for the user. A format that changes the model's answers is refused."""
    languages = chosen_languages(targets, code)
    formats = chosen_numbers(languages, format_names(model.forest, numbers))
    program_for = cache(lambda numbers: lower(model.forest, numbers))
    vectors_for = cache(_vectors)
    files: Emitted = {}
    notes = [*model.notes, *(samples.notes if samples else ())]
    judge = Judge(model, samples.values if samples else None, max_changed)
    for language in languages:
        judge.require_fit(formats[language.name], hardware=language.is_hardware)
        if objection := judge.objection(formats[language.name], hardware=language.is_hardware):
            raise CannotHold(objection)
    for one in filter(judge.may_change, dict.fromkeys(formats.values())):
        if changed := len(judge.changes(one).changed):
            notes.append(f"{changed:,} of your samples changed in {one.name}, which --max-changed accepts")
    for language in languages:
        program = program_for(formats[language.name])
        spec = CodeSpec(language, program.numbers, code)
        files[spec] = render(program, spec) | render_task(program.forest, spec)
        period = program.forest.sampling_time
        if language.has_tasks and period and (warning := period_warning(period)):
            notes.append(warning)
        if testbench:
            domain = _domain(language, program.numbers)
            inputs, expected, left_out = vectors_for(
                program.forest,
                domain,
                code,
                language.is_hardware,
                spec.language.has_subnormals,
                spec.language if program.encoder else None,
            )
            constants = exported(program.forest, program.numbers, language.name)
            files[spec] |= render_testbench(program.forest, spec, inputs, expected, files[spec], constants)
            if left_out:
                notes.append(
                    f"the {language.title} testbench leaves out {left_out:,} of its samples, "
                    "on which the sum overflows to infinity"
                )
    return files, notes


def write_or_check(folder: Path, forest: Forest, emitted: Emitted, *, check: bool) -> None:
    """Write the files or, with `check`, raise `StaleCode` unless the folder holds them."""
    if check:
        if differences := drift(folder, forest, emitted):
            raise StaleCode("\n".join(differences))
        return
    # Nobody reads a note in the log of a job that passed, so this stops the job.
    if changes := changes_for_callers(folder, forest, emitted):
        paths = dict.fromkeys(path for some in changes.values() for path in some)
        for path in paths:  # Nobody should be told to delete their own edits.
            require_writable(path)
        listed = "".join(f"  {change}\n" for change in changes)
        raise InputError(
            f"nothing was written, since callers of the code in {folder} would get wrong answers from this model:\n"
            f"{listed}update the callers, delete {', '.join(map(str, paths))}, and emit again"
        )
    write_files({folder / name: text for files in emitted.values() for name, text in files.items()})


def _domain(language: Language, numbers: NumberFormat) -> "Domain":
    from rfverify.oracle.witnesses.regions import Domain

    if language.finite_only and numbers.is_float:
        return Domain(numbers, nan=False, largest=float(np.finfo(numbers.name).max))
    return Domain(numbers)


def _vectors(
    forest: Forest,
    domain: "Domain",
    code: CodeOptions,
    is_hardware: bool,
    has_subnormals: bool,
    encoded_for: Language | None,
) -> tuple[Words, Words, int]:
    """The samples' and answers' bits, and how many samples were left out for an answer past the domain."""
    # Only a testbench needs these, and they bring in all the runners.
    from rfverify.harness.engine.encoded import bench_vectors
    from rfverify.harness.engine.planning import plan_for_model
    from rfverify.harness.engine.trials import Trial

    plan = plan_for_model(forest, domain, code.layout, shape="nested" if is_hardware else code.shape)
    trial = Trial(forest, domain.numbers, plan.samples)
    if encoded_for:
        return *bench_vectors(trial, encoded_for), 0
    beyond = (np.abs(trial.answers.table()) > domain.largest).any(axis=1)
    if beyond.all():
        raise CannotHold("every sum of this forest overflows to infinity, which a PLC's testbench must avoid")
    kept = ~beyond
    if domain.numbers.is_float and not has_subnormals:
        sizes = np.abs(np.hstack([nearest(trial.samples, domain.numbers), trial.answers.table()]))
        kept &= ~((sizes > 0) & (sizes < np.finfo(domain.numbers.name).tiny)).any(axis=1)
    if not kept.any():
        raise CannotHold("every result of this forest is subnormal, which the testbench must avoid")
    return trial.inputs[kept], trial.expected[kept], int(beyond.sum())
