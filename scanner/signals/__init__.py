"""Plain functions from pixels to measurements."""
