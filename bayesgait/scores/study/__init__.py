"""What a fit is told about its study: the tables, the subjects and the formula."""
