"""Tables to files, PostgreSQL and Redis."""
