"""One run of a night: its context, the steps' results, fingerprints and alerts."""
