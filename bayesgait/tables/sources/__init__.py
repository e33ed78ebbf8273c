"""Sources: each knows one tool's export by its headers, and gives a plain table with a default mapping."""
