"""Measurements on public data; docs/benchmarks.md holds the figures."""
