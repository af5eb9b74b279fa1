"""Delta tables: `declarations` says what they are, and `store` alone reads and writes them."""
