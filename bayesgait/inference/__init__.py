"""Engines: SVI, NUTS, EP and the paper's point objective. Private."""
