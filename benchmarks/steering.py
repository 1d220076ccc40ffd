"""How many planted single faults does the class alone show? Run: python -m benchmarks.steering [EACH]"""

import sys
import time

import numpy as np

from rfverify.oracle.witnesses.steering import steer
from tests.audit.planting import KINDS, found_by_class, plans_for
from tests.support import fitted, fitted_forest


def main(each: int) -> None:
    for data in ("breast_cancer", "digits"):
        for trees in (25, 100):
            plans = plans_for(fitted_forest(data, trees))
            witnesses = np.concatenate([plan.samples for plan in plans])
            start = time.process_time()
            steering = steer(plans, fitted(data, trees)[1][:0])  # No donors: the harder case.
            seconds = time.process_time() - start
            before = found_by_class(plans[1], witnesses, each)
            after = found_by_class(plans[1], np.concatenate([steering.samples, witnesses]), each)
            print(
                f"{data}, {trees} trees: {steering.splits_decisive} of {steering.splits} splits decisive, "
                f"{len(steering.samples)} samples, {seconds:.1f} CPU s; of {each * len(KINDS)} faults "
                f"{before.total()} found unsteered and {after.total()} steered: {dict(after)}",
                flush=True,
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
