"""Airflow: the operators that run nightrec's commands, and an Airflow of its own under `home`."""

WAIT_TASK, DATE_TASK = "wait_for_input", "date"
