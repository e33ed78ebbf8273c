"""Replaying a function's tensor operations without the Python around them."""
