"""Few samples that expose any fault in one node of a forest's code.

A fault in a split (a moved threshold, a wrong operator or feature, NaN sent the wrong way) shows only on an input that
reaches the split, is sent the wrong way, and then ends in a leaf of another value. Random inputs almost never do that.
But each condition only limits single features, so such inputs form boxes, which a search of the node's own tree finds.
One sample can lie in many boxes, so the boxes are packed into few samples. Chips are tested so too (ATPG).

The words used here:

    box       A range of values for each feature.
    witness   A box on which some fault in one node changes what its tree adds. It asks for one sample, or a pair.
    pair      Two samples that differ in a split's feature: the last value that goes left, and the next.
    probe     A class of values to test a split on: AT and ABOVE its threshold, further BELOW, WELL_ABOVE, and NAN.
    segment   An interval of a split on a set, or a gap beside one.
    site      A place for a fault, where probes are counted: each node, and each segment.
    clear     Of a difference between two leaves: too large for the rounding of the sum to hide.
    maskable  Not clear. Whether it *shows*, by changing the output, depends on what the other trees add.

`plan.py` runs the steps. Start there.

1. `regions.py` turns the splits into ranges (`ranges.py`). `effects.py` says which differences are clear.
2. `bulk.py`, in a large forest only, makes samples for the easy nodes with numpy. `sweep.py` makes them for the splits
   on sets that the code looks up: one for each bit of its tables.
3. `search.py` finds witnesses for all other nodes, or shows that there are none.
4. `packing.py` puts witnesses that overlap in one bin, and `bounds.py` picks each bin's samples.
5. Maskable witnesses that did not show get more samples from their bins (`redrawing.py`), are packed anew, and go to
   `masking.py`. If that fails, a pair gives way to single samples, and a single sample's node is reported as *masked*.
6. Steps 3 to 5 run again for what the samples so far lack, mostly values far from the thresholds.
7. `margins.py` adds close races between classes (`races.py`). Special values, random ones and repeats come last.

Afterwards, `harness/engine/planning.py` repeats steps 2 to 5 where the emitted trees differ from the model's, for what
`seen.py` does not find among the samples. `shared.py` adds samples for the values that tables hold once for several
splits. `coverage.py` checks the result by walking the samples, but takes the sweeps' word for theirs. For foreign code
that gives only a class, `steering.py` adds samples on which one node decides the class.

None of this judges any code: the expected outputs come from the reference. The same seed gives the same samples.
"""
