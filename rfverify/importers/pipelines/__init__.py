"""Fold the steps of a pipeline into the forest behind them, so that it takes raw columns.

`tracing.py` has the rule for each kind of step.
"""
