"""Finding a walker with pretrained networks, which need the ``segment`` extra once they are loaded."""
