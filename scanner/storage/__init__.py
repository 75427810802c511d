"""Input lists, reading bytes, and committing and reading results."""
