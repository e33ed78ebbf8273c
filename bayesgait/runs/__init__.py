"""What every fit has: its record, its posterior, its run folder and its ArviZ form. Private."""
