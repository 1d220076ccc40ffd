"""A forest as a `Program`, and what every language needs worked out from it."""
