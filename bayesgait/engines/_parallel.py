"""Training under ``torchrun``: every process takes a share of each batch, and only the first writes."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
import torch.distributed as distributed
from torch import Tensor, nn

from bayesgait.core._runtime import isolated


@contextmanager
def process_group(device: torch.device) -> Iterator[None]:
    """Join the other processes that ``torchrun`` started, unless there are none or the caller already has."""
    joins = int(os.environ.get("WORLD_SIZE", 1)) > 1 and "MASTER_PORT" in os.environ and not _together()
    if joins:
        if device.type == "cuda":
            torch.cuda.set_device(device)  # NCCL's barrier would otherwise guess each process's GPU.
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield
    finally:
        if joins:
            distributed.destroy_process_group()


def is_first() -> bool:
    if _together():
        return distributed.get_rank() == 0
    return int(os.environ.get("WORLD_SIZE", 1)) == 1 or int(os.environ.get("RANK", 0)) == 0


def wait_for_all() -> None:
    if _together():
        distributed.barrier()


def _together() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def replicated(loss: nn.Module, draw_batch: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """One step's loss. ``loss(batch)`` must be an unbiased estimate from a batch of any size."""
    if not _together():
        return lambda: loss(draw_batch())
    rank, size = distributed.get_rank(), distributed.get_world_size()
    device = next(loss.parameters()).device
    wrapped = nn.parallel.DistributedDataParallel(loss, find_unused_parameters=True)

    def step() -> Tensor:
        # The processes share one random stream, so they agree on the batch and on all later stages.
        batch, seed = draw_batch(), int(torch.randint(2**31, (), device="cpu"))
        share = batch[rank::size]
        with isolated(seed + rank, device):
            if len(share) == 0:
                return wrapped(batch[:1]) * 0
            return wrapped(share) * (size * len(share) / len(batch))

    return step
