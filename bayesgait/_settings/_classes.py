from bayesgait._settings._section import Section


class ClassSettings(Section):
    """The ``[classes]`` table: the robust multi-class GP."""
