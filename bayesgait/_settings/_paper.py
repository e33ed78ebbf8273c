from bayesgait._settings._section import Section


class PaperSettings(Section):
    """The ``[paper]`` table: Shehata et al.'s point objective."""
