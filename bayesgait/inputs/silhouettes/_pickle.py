"""OpenGait's pickled arrays, read without running anything that the file names."""

import pickle
from typing import Any, BinaryIO

import numpy as np


def load_array(file: BinaryIO) -> np.ndarray:
    """The one numeric array in a pickle, or a list of equal ones stacked; any other content is an error."""
    found = _Unpickler(file, encoding="latin1").load()
    if isinstance(found, list) and found and all(isinstance(part, _Array) for part in found):
        return np.stack([part.values for part in found])
    if not isinstance(found, _Array):
        raise pickle.UnpicklingError(f"it holds a {type(found).__name__}, not a NumPy array")
    return found.values


# The file gets stand-ins rather than NumPy's own constructors, which can also build arrays of objects.
class _Dtype:
    def __init__(self, code: str, *_: object) -> None:
        self.dtype = np.dtype(str(code))
        if self.dtype.kind not in "biuf":
            raise pickle.UnpicklingError(f"its array holds {self.dtype.name}, not numbers")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    values: np.ndarray

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, fortran, data = state
        data = _encode(data) if isinstance(data, str) else data
        self.values = np.frombuffer(data, dtype.dtype).reshape(shape, order="F" if fortran else "C")


def _from_buffer(data: bytes, dtype: _Dtype, shape: Any, order: str, axes: Any = None) -> _Array:
    array = _Array()
    array.__setstate__((1, shape, dtype, order == "F", data))
    if axes is not None:
        array.values = array.values.transpose(axes)
    return array


def _encode(text: str, *_: object) -> bytes:
    return text.encode("latin1")


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        match module.split(".")[0], name:
            case "numpy", "_reconstruct" | "ndarray":
                return _Array
            case "numpy", "dtype":
                return _Dtype
            case "numpy", "_frombuffer":
                return _from_buffer
            case "_codecs", "encode":
                return _encode
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, and only NumPy arrays are read")
