"""One module for each part of docs/benchmarks.md."""
