"""Readers of tables: delimited text, workbooks, Parquet and NumPy arrays."""
