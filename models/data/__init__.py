"""The integer arrays that models train on and score from."""
