"""Great Expectations checks that stop a night: `events` going in, and `lists` going out."""
