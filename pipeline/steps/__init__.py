"""The steps of a night. `graph.py` gives their order; no step imports another."""
