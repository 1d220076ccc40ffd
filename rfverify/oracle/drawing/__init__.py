"""Random forests, well-formed and malformed."""
