"""The proof is of what synthesis reads. This admits only text that a simulator reads in the same way."""
