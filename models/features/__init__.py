"""The features of a user and a candidate that the blend weighs."""
