from pydantic import Field, PositiveInt

from bayesgait.core._settings._section import Section


class NUTSSettings(Section):
    """The ``[nuts]`` table."""

    chains: PositiveInt = 2
    warmup: int = Field(default=50, ge=10)
    """Short, because each chain starts from SVI's draws and scales."""
    draws: int | None = Field(default=None, ge=10)
    """Per chain. By default the chains are lengthened until they have mixed well."""
    max_tree_depth: PositiveInt = 5
    target_accept: float = Field(default=0.8, gt=0, lt=1)
