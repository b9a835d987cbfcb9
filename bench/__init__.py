"""Benchmarks of the installed daemon beside its peers. docs/performance.md gives the method."""
