"""Sizes past which a table is refused. docs/tables.md lists them."""

MAX_GRADES = 101
MAX_CLASSES = 1_000
MAX_ROWS = 10_000_000
MAX_COLUMNS = 100_000
MAX_CELLS = 400_000_000
MAX_BYTES = 8 * 2**30
# JSON, workbooks and pipes cannot be read a piece at a time.
MAX_WHOLE_BYTES = 2**30
