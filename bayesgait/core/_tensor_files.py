"""Safetensors files, written and read without a second copy in memory: the draws may take most of it."""

from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str]) -> None:
    packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    # The format refuses tensors that share their memory.
    owners = {tensor.untyped_storage().data_ptr(): name for name, tensor in packed.items()}.values()
    packed |= {name: packed[name].clone() for name in packed.keys() - owners}
    path.touch()
    usual = path.stat().st_mode  # The library would let only the file's owner read it.
    try:
        save_file(packed, path, metadata)
    except SafetensorError as error:
        raise OSError(str(error)) from None
    if path.stat().st_mode != usual:  # A drive that has no modes may refuse to be given one.
        path.chmod(usual)


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    with safe_open(path, "pt", backend="pread") as file:
        return file.get_tensors(), file.metadata()
