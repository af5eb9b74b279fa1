"""The eight models that the PURS paper compares itself with."""
