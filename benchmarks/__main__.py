"""Time every feature, with the peers in the same run, and print the tables of docs/performance.md."""

import contextlib
import sys
import tempfile
from itertools import chain

import click

from benchmarks import (
    batches,
    categories,
    common_models,
    compiled,
    features,
    firmware,
    machine_proofs,
    mutants,
    quantized,
    ratios,
    speed,
    wrong_programs,
)

TABLES = {
    **{
        measure.__name__: lambda measure=measure: chain([ratios.HEADER], measure())
        for measure in ratios.MEASUREMENTS
    },
    "ratios": lambda: chain([ratios.HEADER], *(measure() for measure in ratios.MEASUREMENTS)),
    "speed": speed.beside_peers,
    "languages": speed.languages,
    "batches": batches.beside_peers,
    "batch_languages": batches.languages,
    "firmware": firmware.table,
    "quantized_classes": quantized.classes,
    "quantized_avr": quantized.on_avr,
    "shapes": features.shapes,
    "growth": features.growth,
    "runners": features.runners,
    "proofs": features.proofs,
    "proved_shares": machine_proofs.shares,
    "proof_costs": machine_proofs.costs,
    "wrong_programs": wrong_programs.table,
    "random_programs": wrong_programs.random_programs,
    "hard_cases": features.hard_cases,
    "coarse_formats": features.coarse_formats,
    "mutants": mutants.table,
    "common_models": common_models.table,
    "categories": categories.table,
    "compiled": compiled.table,
}


@click.command(help=__doc__)
@click.argument("tables", nargs=-1, type=click.Choice(list(TABLES)))
def main(tables):
    sys.setrecursionlimit(100_000)  # m2cgen recurses once for each tree and level.
    for name in tables or (
        "ratios",
        "speed",
        "languages",
        "batches",
        "batch_languages",
        "firmware",
        "quantized_classes",
        "quantized_avr",
        "shapes",
        "growth",
        "runners",
        "proofs",
        "hard_cases",
        "coarse_formats",
    ):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            for number, row in enumerate(TABLES[name]()):
                click.echo("| " + " | ".join(map(str, row)) + " |")
                if number == 0:
                    click.echo("|---" * len(row) + "|")
        click.echo()


if __name__ == "__main__":
    main()
