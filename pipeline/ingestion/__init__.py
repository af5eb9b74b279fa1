"""Bring the stored events, items and users in line with the rows that the sources give."""
