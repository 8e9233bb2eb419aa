"""Threads, limits, progress bars and tiled linear algebra."""
