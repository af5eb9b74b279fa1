"""MLflow runs and model versions, and the releases that make versions champions."""
