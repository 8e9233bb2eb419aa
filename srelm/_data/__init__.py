"""Training rows: their targets, sources, splits, outliers and distorted copies."""
