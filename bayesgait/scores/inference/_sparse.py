"""A fixed sparse matrix, which multiplies columns on any device."""

import torch
from scipy.sparse import csr_array
from torch import Tensor


class Sparse:
    def __init__(self, matrix: csr_array, device: torch.device) -> None:
        self._matrix, self._device, self.shape = csr_array(matrix), device, matrix.shape
        self._matrix.eliminate_zeros()  # Such as an item beside itself, which cancels.
        self._on_device: dict[tuple[bool, bool, torch.dtype], list[Tensor]] = {}

    def times(self, columns: Tensor, *, transposed: bool = False, squared: bool = False) -> Tensor:
        """``squared`` takes the square of every entry."""
        if (key := (transposed, squared, columns.dtype)) not in self._on_device:
            matrix = self._matrix.T.tocsr() if transposed else self._matrix
            parts = (
                (matrix.indices, torch.int32),
                (matrix.indptr[:-1], torch.int32),
                (matrix.data**2 if squared else matrix.data, columns.dtype),
            )
            self._on_device[key] = [
                torch.tensor(part, dtype=kind, device=self._device) for part, kind in parts
            ]
        places, starts, weights = self._on_device[key]
        # The same sums as a sparse tensor's product, which takes up to ten times as long.
        return torch.nn.functional.embedding_bag(
            places, columns.contiguous(), starts, mode="sum", per_sample_weights=weights
        )
