"""The parts of `jobs/benchmark.py`. Each has a `run` that gives named figures."""
