"""Metrics, thresholds, sweep tables and plots."""
