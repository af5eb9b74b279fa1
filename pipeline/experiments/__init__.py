"""`tune` and `study`: trainings on a night's data that register and publish nothing."""
