"""From a file's bytes to its columns: containers, encodings, dialects, and the Spark readers."""
