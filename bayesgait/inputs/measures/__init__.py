"""Named measures of a human walk."""
