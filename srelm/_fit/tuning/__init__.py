"""Choosing alpha, the order of the nodes and their number, on held-out rows."""
