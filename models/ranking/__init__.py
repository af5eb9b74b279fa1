"""From scores to lists. Start at `recommender.py`, which joins the other modules."""
