"""Hypothesis strategies, for testing your own code on rfverify's forests."""

from rfverify.oracle.drawing.malformed import malformed_tables
from rfverify.oracle.drawing.strategies import forest_fields, forests, samples

__all__ = ["forest_fields", "forests", "malformed_tables", "samples"]
