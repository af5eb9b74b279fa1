"""What is in production: the ledger, the decisions that follow from it, and MLflow's registry."""
