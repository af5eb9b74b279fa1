"""What the rest stands on: storage, locks, the Spark session, memory and logging."""
