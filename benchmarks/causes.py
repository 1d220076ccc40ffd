"""How often does an audit name a wrong cause? Run: python -m benchmarks.causes [TRIALS [FIRST_SEED]]"""

import contextlib
import sys
import tempfile
import warnings

from rfverify import Note
from tests.audit import causes, whole_model


def main(trials: int = 400, first_seed: int = 1000) -> None:
    warnings.simplefilter("ignore", Note)
    seeds = range(first_seed, first_seed + trials)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        groups = causes.tally(seeds)
        for (fault, class_only), count in sorted(whole_model.tally(seeds).items()):
            groups[fault + ", class only" * class_only] = count
    print(
        "| Planted | Audits that failed | Its cause named | A wrong cause named | A node pointed to | The right one |"
    )
    print("|---" * 6 + "|")
    for group, count in groups.items():
        cells = [count[key] for key in ("failed", "right", "wrong", "node", "located")]
        print("|", " | ".join(map(str, [group, *cells])), "|")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
