"""Read the files and databases that the config describes, as rows. Nothing here is stored."""
