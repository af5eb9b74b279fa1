"""The baseline and fallback: what the most users clicked lately."""
