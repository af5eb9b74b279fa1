"""Splits, metrics and the measuring of lists."""
