"""Finding a walker with two pretrained networks. Only `_pretrained` needs the ``segment`` extra."""
