"""Whole pages: aligning a scan to the blank form, and taking the print away."""
