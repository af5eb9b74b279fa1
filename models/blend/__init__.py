"""The served list: the other models, trends and repeats, weighted on the validation window."""
