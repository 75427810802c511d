"""Entry scripts for `ray job submit`, and the benchmark."""
