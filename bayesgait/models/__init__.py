"""The Pyro generative models."""
