from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """One table of a recipe: immutable, and strict about unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
