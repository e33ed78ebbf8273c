"""Errors, settings, the runtime, ids and labels: what every other part uses. Private."""
