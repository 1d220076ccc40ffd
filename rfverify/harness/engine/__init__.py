"""Choose toolchains, make trials, and build and run them."""
