"""rfverify against its peers, measured in the same run."""

import json
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from statistics import harmonic_mean, mean

from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor

import rfverify
from benchmarks import models, peers, speed
from benchmarks.measure import best_of, cli, command
from rfverify.common.options import CodeOptions
from rfverify.harness.engine.backends import choose_backends
from rfverify.harness.engine.build_pool import BuildPool
from rfverify.harness.engine.trials import Trial
from rfverify.harness.settings import Settings, available_cores
from rfverify.model.numbers import FLOAT64
from rfverify.oracle.reference import evaluate
from rfverify.oracle.witnesses.plan import plan_samples
from rfverify.oracle.witnesses.regions import Domain

HEADER = ("Work", "rfverify", "Peer", "Ratio", "Goal")
ONE_RUNNER_EACH = "python,octave,javac,rustc,gcc,g++,ghdl,icarus,st"


def _m2cgen_rate(nodes):
    fitted = [models.small(seed, nodes) for seed in range(24)]
    with ProcessPoolExecutor(available_cores()) as pool:
        list(pool.map(peers.m2cgen_method, fitted[: available_cores()]))  # Its start-up is not counted.
        return len(fitted) / best_of(1, lambda: list(pool.map(peers.m2cgen_method, fitted)))


def _rate_row(work, rate, peer, goal):
    return work, f"{rate:.3g} forests/s", f"m2cgen's method {peer:.3g}/s", f"{rate / peer:.1f}x faster", goal


def four_languages():
    estimators = [models.small(seed)[0] for seed in range(200)]
    settings = Settings(targets=["c", "java", "rust", "python"])

    def check():
        cells = choose_backends(settings)
        forests = map(rfverify.load, estimators)
        trials = (
            Trial(f, FLOAT64, plan_samples(f, Domain()).samples, CodeOptions(f"forest_{n}"))
            for n, f in enumerate(forests)
        )
        with BuildPool(settings) as builds:
            agreed = []
            for trial in trials:
                builds.submit(trial, cells)
                agreed += (not o.failed and not o.refusal for _, o in builds.ready())
            agreed += (not o.failed and not o.refusal for _, o in builds.finish())
        assert agreed == [True] * 4 * len(estimators)

    yield _rate_row(
        "570-node forests in C, Java, Rust and Python",
        len(estimators) / best_of(1, check),
        _m2cgen_rate(570),
        "10x",
    )


def default_run():
    """Three seeds, each followed by the peer, since one seed's forests and the machine's speed both vary."""
    cli("run", "--target", "sv", "--examples", "1")  # Fills the cache of Verilator's runtime.
    costs, rates, peer_rates, sizes = [], [], [], []
    for seed in (2027, 2028, 2029):
        costs.append(cli("run", "--target", "all", "--seed", seed, "--json", "run.json"))
        results = [
            row for row in json.loads(Path("run.json").read_text())["results"] if row["runner"] == "gcc"
        ]
        forests, rows = (sum(row[key] for row in results) for key in ("forests", "rows"))
        sizes.append(rows / forests)
        rates.append(forests / costs[-1].seconds)
        peer_rates.append(_m2cgen_rate(sizes[-1]))
    work = f"Default `run`: {forests} forests of {mean(sizes):.0f} nodes on ten targets ({'; '.join(map(str, costs))})"
    yield _rate_row(work, harmonic_mean(rates), harmonic_mean(peer_rates), "7x")


@cache
def _generating(exporter):
    """Seconds to write the large forest as C."""
    estimator, _ = models.large()
    return best_of(
        1 if exporter == "m2cgen" else 5,
        lambda: peers.EXPORTERS[exporter](estimator, Path(tempfile.mkdtemp(dir=".")).absolute()),
    )


def large_verify():
    rfverify.save(models.large()[0], "large.json")
    cost = cli("verify", "large.json", "--runner", ONE_RUNNER_EACH)
    peer = _generating("m2cgen") + speed.c_code(models.large, "m2cgen")[0]
    against = f"m2cgen and `gcc -O2`, C alone, {peer:.3g} s"
    yield (
        "`verify` of the large forest on ten targets",
        cost,
        against,
        f"{cost.seconds / peer:.1f}x its time",
        "0.9x, 2 GiB",
    )


def half_a_million_rows():
    rows, truth = make_friedman1(4_000, 30, random_state=0)
    estimator = RandomForestRegressor(100, random_state=0)
    fitting = best_of(1, lambda: estimator.fit(rows, truth))
    rfverify.save(estimator, "huge.json")
    cost = cli("verify", "huge.json", "--target", "c", "--shape", "compact")
    work = f"`verify --target c --shape compact` of 100 full trees, {rfverify.load('huge.json').row_count:,} nodes"
    yield work, cost, f"fitting them {fitting:.3g} s", f"{cost.seconds / fitting:.1f}x its time", "2x, 2 GiB"


def emitted_c():
    ours = _generating("nested")
    for peer, goal in (("m2cgen", "10x"), ("tl2cgen", "1x")):
        theirs = _generating(peer)
        yield (
            "`emit` of it as C, from the estimator",
            f"{ours:.3g} s",
            f"{peer} {theirs:.3g} s",
            f"{theirs / ours:.2f}x faster",
            goal,
        )


def reference():
    estimator, rows = models.large()
    forest, samples = rfverify.load(estimator), models.mixed(rows, 20_000)
    ours, theirs = (
        best_of(7, call) for call in (partial(evaluate, forest, samples), partial(estimator.predict, samples))
    )
    yield (
        "The reference on 20,000 samples",
        f"{ours:.3g} s",
        f"scikit-learn {theirs:.3g} s",
        f"{ours / theirs:.2f}x its time",
        "1.25x",
    )


def start_up():
    ours, bare = best_of(7, lambda: cli("--help")), best_of(7, lambda: command(sys.executable, "-c", ""))
    yield "`rfverify --help`", f"{ours:.2f} s", f"bare Python {bare:.2f} s", "", "0.2 s"


MEASUREMENTS = (
    four_languages,
    default_run,
    large_verify,
    half_a_million_rows,
    emitted_c,
    reference,
    start_up,
)
