"""A program as the plan of a core, which the HDL templates print."""
