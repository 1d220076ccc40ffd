"""Clocked cores: prove the handshake, and reduce what is left to combinational logic."""
