"""The commands that are not steps of a night."""
