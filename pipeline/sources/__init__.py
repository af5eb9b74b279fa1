"""Reading source files and databases: formats, parsing and deduplication."""
