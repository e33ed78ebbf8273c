"""``fit`` and ``load``. Private."""
