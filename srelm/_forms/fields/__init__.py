"""Reading one row of handwriting. docs/method.md#fields has the method.

strip.py brings the ink to one size, cuts.py finds where it may be parted, pieces.py draws what lies
between two cuts, scores.py rates each piece as each character, and paths.py spells texts of them.
"""
