"""From stored weights and rows of `sequences` to ranked rows, in any process."""
