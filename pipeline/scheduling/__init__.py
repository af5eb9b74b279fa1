"""Airflow: the operators that run nightrec's commands, and an Airflow of its own under `home`."""
