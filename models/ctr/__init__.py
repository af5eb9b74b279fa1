"""Click-through rate models: what PURS shares with the baselines that learn from non-clicks."""
