"""What PURS shares with the baselines that also learn from clicks and non-clicks."""
