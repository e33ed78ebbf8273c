"""How annotators err: one module for each value of ``classes.annotators``, behind ``AnnotatorModel``."""
