"""From stored events to each user's history: clicks, daily counts, logins and returns."""
