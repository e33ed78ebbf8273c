"""Finding a walker as what differs from the empty scene, for a fixed camera."""
