"""Classes from crowd labels: the model, its inference and its result. Private."""
