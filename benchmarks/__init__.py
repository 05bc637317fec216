"""Benchmarks against public data and peers; docs/explanation/benchmarks.md has the results."""
