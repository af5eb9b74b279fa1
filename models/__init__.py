"""Networks, training, ranking and metrics. Knows nothing of Spark, Airflow or MLflow."""
