"""Great Expectations checks that can stop a night: `events` on the way in, `lists` on the way out."""
