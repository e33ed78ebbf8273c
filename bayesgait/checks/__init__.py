"""Posterior-predictive checks: replication, statistics and alarms. Private."""
