"""Questions put to fitted runs: held-out measures, comparisons, contrasts and agreement. Private."""
