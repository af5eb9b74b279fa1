"""From histories to lists. Start at `recommender.py`, whose `_list` joins the other modules."""
