"""Combinational logic: read a netlist, evaluate it on sets of inputs, and prove its sums and steps."""
