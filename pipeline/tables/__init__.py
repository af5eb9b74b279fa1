"""Delta tables: `declarations` says what they are, and `delta` alone reads and writes them."""
