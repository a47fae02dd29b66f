"""Measurements on real models. Each runs as `python -m benchmarks.NAME`, and exits 1 if a promise is broken."""
