"""Each library's models, turned into forests."""
