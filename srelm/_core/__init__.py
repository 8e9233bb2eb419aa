"""Compiled routines: arithmetic on arrays, without the GIL."""
