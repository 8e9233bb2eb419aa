"""Measurements against NumPy and other libraries. Run them with `python -m benchmarks`."""
