"""SSE-PT: what a user wants next."""
