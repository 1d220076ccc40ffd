"""Reduce a failure, explain it, and save it."""
