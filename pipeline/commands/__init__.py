"""The `nightrec` commands. A module with `COMMANDS` declares some; the others do one's work."""
