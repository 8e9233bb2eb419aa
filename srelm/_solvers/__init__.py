"""Solvers for the readout, and the ranking of nodes."""
