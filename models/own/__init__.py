"""A model of the user's own, named by `models.NAME.class`."""
