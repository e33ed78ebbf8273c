"""Choosing what to ask next, and whom."""
