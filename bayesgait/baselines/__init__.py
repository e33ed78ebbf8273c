"""The papers' comparison methods. Private."""
