"""The commands that take one file each. `audit`, `mutate` and `prove` have folders of their own."""
