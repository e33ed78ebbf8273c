"""Everything that decides a fit, as read from a TOML recipe and stored in the run."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from bayesgait.core._errors import InputError
from bayesgait.core._settings._chains import ChainSettings
from bayesgait.core._settings._classes import ClassSettings
from bayesgait.core._settings._encoder import EncoderSettings
from bayesgait.core._settings._nuts import NUTSSettings
from bayesgait.core._settings._paper import PaperSettings
from bayesgait.core._settings._scores import ScoreSettings
from bayesgait.core._settings._section import Section
from bayesgait.core._settings._svi import SVISettings

Config = str | os.PathLike[str] | Mapping[str, Any]


class Settings(Section):
    engine: Literal["auto", "svi", "ep", "nuts", "paper"] = "auto"
    seed: int = Field(default=0, ge=0, lt=2**32)
    draws: int | None = Field(default=None, ge=10)
    """Posterior draws kept. By default 100 to 1,000, as the model's size allows."""
    level: float = Field(default=0.9, gt=0, lt=1)
    """Of the intervals in the run's tables."""
    total: bool = False
    """For ratings, add each item's total grade to the scores."""
    scores: ScoreSettings = ScoreSettings()
    classes: ClassSettings = ClassSettings()
    encoder: EncoderSettings = EncoderSettings()
    svi: SVISettings = SVISettings()
    chains: ChainSettings = ChainSettings()
    nuts: NUTSSettings = NUTSSettings()
    paper: PaperSettings = PaperSettings()


def read_settings(*configs: Config | None) -> Settings:
    """Merge recipes (paths or nested mappings), the later winning. A value of None changes nothing."""
    merged: dict[str, Any] = {}
    for config in configs:
        if config is not None:
            _merge(merged, config if isinstance(config, Mapping) else _read_recipe(Path(config)))
    try:
        return Settings.model_validate(merged)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(str(part) for part in first["loc"])
        cause = "there is no such setting" if first["type"] == "extra_forbidden" else first["msg"]
        cause = cause.removeprefix("Value error, ") if first["type"] == "value_error" else cause.lower()
        raise InputError(f"Setting {key} = {first['input']!r}: {cause}.") from None


def _merge(target: dict[str, Any], source: Mapping[str, Any]) -> None:
    for key, value in source.items():
        if isinstance(value, Mapping):
            if not isinstance(target.get(key), dict):
                target[key] = {}
            _merge(target[key], value)
        elif value is not None:
            target[key] = value


def _read_recipe(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: cannot read the recipe ({error.strerror}).") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: not a valid TOML recipe ({error}).") from None
