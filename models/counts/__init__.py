"""What a night counts about its items. Start at `counts.py`, and then `counting.py`."""
