"""`init`, `doctor` and `demo`: from a first look at nightrec to a config that runs."""
