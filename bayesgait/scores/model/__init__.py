"""The Pyro model of scores: its blocks, its kinds of observation, and its unit."""
