"""GaitSet, its motion input, and the import of checkpoints."""
