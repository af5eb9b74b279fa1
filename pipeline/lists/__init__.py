"""Between Arrow rows and the models: histories in, ranked rows out. Needs no Spark."""
