"""Prove an HDL core: admit its source, synthesize it, and hold the netlist against the model."""
