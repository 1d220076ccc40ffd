"""Lay a program out in the chosen shape, and give the templates what they print for it."""

import math
from dataclasses import replace
from functools import cache, partial
from typing import Any

from rfverify.generators.hardware.datapath import datapath
from rfverify.generators.hardware.pipeline import LEVELS_PER_STAGE, pipeline
from rfverify.generators.hardware.state_machine import walker
from rfverify.generators.hardware.streams import Stream, is_clocked
from rfverify.generators.languages import Language
from rfverify.generators.languages.spec import CodeSpec
from rfverify.generators.lowering import interface
from rfverify.generators.lowering.cascades import Cascades, Condition, Limits, cascades
from rfverify.generators.lowering.input_notes import label_notes
from rfverify.generators.lowering.near_zero import flush_proof
from rfverify.generators.lowering.program import Program
from rfverify.generators.lowering.pruning import pruned
from rfverify.generators.lowering.remarks import Remarks
from rfverify.generators.lowering.sets import guarded_test, needs_infinity, row_test
from rfverify.generators.software.links import link_code
from rfverify.generators.software.tables import Column, Table, compact_table, fast_table
from rfverify.generators.software.widths import narrowest_sum, sum_format
from rfverify.model.numbers import FLOAT32, FixedFormat, FloatFormat, type_name


def shaped(program: Program, spec: CodeSpec) -> dict[str, Any]:
    """The templates' variables."""
    return _hardware(program, spec) if spec.language.is_hardware else _software(pruned(program), spec)


def _condition(program: Program, language: Language) -> Condition:
    guarded = language.guarded_condition if isinstance(program.numbers, FloatFormat) else None
    # Trees fitted on the same rows repeat their tests.
    compare = cache(partial(guarded or language.condition, program.numbers))
    return partial(guarded_test if guarded else row_test, program, compare, language.logic)


def _trees(program: Program, plan: Cascades) -> dict[str, Any]:
    return {
        "program": program,
        "cascades": plan,
        "adding": plan.result == "vector",
        "choosing": plan.result == "class",
    }


def _hardware(program: Program, spec: CodeSpec) -> dict[str, Any]:
    numbers, language = spec.numbers, spec.language
    assert isinstance(numbers, FixedFormat)
    if is_clocked(spec.shape):
        program = pruned(program)
    limits = Limits(depth=LEVELS_PER_STAGE) if spec.shape == "fast" else language.limits
    # A core's comparisons are a stage of their own, so its trees name them by row.
    plan = cascades(program, spec.options.layout, limits, str, language.indent)
    path = datapath(program, plan, numbers)
    remarks = Remarks(program, numbers)
    context = _trees(program, plan) | {
        "path": path,
        "label_notes": list(label_notes(program.forest)),
        "leaf_remark": (lambda leaf: remarks.choice(path.choices[leaf])) if path.choices else remarks.amount,
        "test": _condition(program, language),
        "stream": Stream.of(numbers, program.forest.feature_count, program.outputs.total),
        "timing": None,
        "pipeline": None,
    }
    match spec.shape:
        case "nested":
            return context
        case "fast":
            staged = pipeline(path, _condition(program, language), numbers.bits)
            return context | {
                "pipeline": staged,
                "path": staged.path,
                "test": staged.conditions.get,
                "timing": staged.timing,
            }
        case "compact":
            walking = walker(program, path)
            return context | {
                "walker": walking,
                "path": walking.path,
                "timing": walking.timing,
            }


def _software(program: Program, spec: CodeSpec) -> dict[str, Any]:
    numbers, language, spell = spec.numbers, spec.language, spec.language.literal
    assert spell
    if table := _table(program, spec):
        plan, thresholds = Cascades(program.adds, []), table.columns["threshold"].values
    else:
        condition = _condition(program, language)
        plan = cascades(program, spec.options.layout, language.limits, condition, language.indent)
        thresholds = program.threshold
    floating, summed_in = isinstance(numbers, FloatFormat), sum_format(program)
    work = narrowest_sum(program) if language.for_microcontrollers and not floating else type_name(summed_in)

    def cells(column: Column, first: int, end: int | None) -> list[str]:
        values, own = column.values[first:end], column.numbers
        return (
            [spell(value, own) for value in values]
            if isinstance(own, FloatFormat)
            else list(map(str, values))
        )

    return (
        _trees(program, plan)
        | language.extras(plan, table)
        | {
            "table": table,
            "guarded": floating and language.guarded_condition is not None,
            "cells": cells,
            "single": summed_in == FLOAT32,
            "work": language.types.get(work, ""),
            "narrowed": work != type_name(numbers.result),
            "term": lambda value: spell(value, summed_in),
            "cutoff_test": flush_proof(program.beats, program.cutoff, numbers),
            "scale": interface.scale(program),
            "counts": interface.counts(program),
            "sums": interface.sum_array(program),
            "link": link_code(program, summed_in.bits),
            "infinity": spell(math.inf, numbers) if floating and spec.shape == "fast" else None,
            "has_infinity": floating
            and (math.inf in map(abs, thresholds) or any(map(needs_infinity, program.intervals))),
        }
    )


def _table(program: Program, spec: CodeSpec) -> Table | None:
    match spec.shape:
        case "nested":
            return None
        case "compact":
            table: Table = compact_table(program, Remarks(program, spec.numbers))
        case "fast":
            table = fast_table(
                program, Remarks(program, spec.numbers), spec.language.greatest_input(spec.numbers)
            )
    for name, edit in program.column_edits.items():
        table.columns[name] = replace(table.columns[name], values=edit(table.columns[name].values))
    return table
