from bayesgait._settings._section import Section


class NUTSSettings(Section):
    """The ``[nuts]`` table."""
