"""PURS: what would pleasantly surprise a user."""
