"""How annotators err: their confusion matrices, and the items on which they err together."""
