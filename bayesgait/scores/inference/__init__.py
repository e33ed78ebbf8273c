"""From the model to draws: a start, structured SVI, and Markov chains."""
