"""Where the two networks' files are: in a folder that the user names, or in the Hugging Face cache."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from bayesgait.core._errors import InputError, import_extra
from bayesgait.core._progress import Progress

_FILES = ("config.json", "model.safetensors")
# Revisions are pinned, so that a walk filmed next year is outlined by the same network.
_MODELS = {
    "facebook/detr-resnet-50": ("1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b", 167),
    "facebook/sam2.1-hiera-tiny": ("de431c4043854a71d8101e17995dfe596bf101a5", 156),
}
"""Each with its revision and its megabytes."""


class Weights(NamedTuple):
    """Two folders, each with ``config.json`` and ``model.safetensors``."""

    detector: Path
    segmenter: Path

    def digest(self) -> str:
        """Eight characters that tell these weights from others."""
        digests = []
        for folder in self:
            with (folder / _FILES[1]).open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").digest())
        # A letter first, or a spreadsheet may take it for a number.
        return "w" + hashlib.sha256(b"".join(digests)).hexdigest()[:7]


def find_weights(folder: Path | None, progress: Progress) -> Weights:
    """Those in `folder`, or else the published ones, which are downloaded on first use."""
    if folder is None:
        return Weights(*(_from_hub(name, progress) for name in _MODELS))
    found = Weights(*(folder / Path(name).name for name in _MODELS))
    for name, place in zip(_MODELS, found, strict=True):
        for file in _FILES:
            if not (place / file).is_file():
                raise InputError(
                    f"--weights: {place / file} is missing. Copy it from {name} on Hugging Face."
                )
    return found


def _from_hub(name: str, progress: Progress) -> Path:
    hub = import_extra("huggingface_hub", "segment")
    revision, megabytes = _MODELS[name]
    paths = [hub.try_to_load_from_cache(name, file, revision=revision) for file in _FILES]
    if all(isinstance(path, str) for path in paths):
        return Path(paths[0]).parent
    stage = f"Downloading {name} from Hugging Face, once ({megabytes} MB)"
    quiet = hub.utils.are_progress_bars_disabled()
    hub.utils.disable_progress_bars()
    try:
        # Offline this fails at once, where a download would retry aloud for half a minute.
        hub.get_hf_file_metadata(hub.hf_hub_url(name, _FILES[0], revision=revision), timeout=30)
        progress(stage, 0, 1)
        paths = [hub.hf_hub_download(name, file, revision=revision) for file in _FILES]
    except Exception as error:  # The client lets through the errors of whichever HTTP library it uses.
        total = sum(size for _, size in _MODELS.values())
        raise InputError(
            f"The networks' weights ({total} MB) are not on this machine, and {name} could not be downloaded "
            f"from Hugging Face ({type(error).__name__}). Connect once, or name their folder with --weights."
        ) from error
    finally:
        if not quiet:
            hub.utils.enable_progress_bars()
    progress(stage, 1, 1)
    return Path(paths[0]).parent
