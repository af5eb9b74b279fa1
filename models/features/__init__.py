"""What the ranker knows of a user and a candidate. `features.py` lists the groups."""
