"""Our speed beside the runtimes' own generation. Run it with `python -m benchmarks.speed`."""
