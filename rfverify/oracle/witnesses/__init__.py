"""The samples that expose faults in a forest's code."""
