"""What every engine needs around it: a device, private randomness, progress, and a convergence report."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import pyro
import torch
from torch import Tensor

from bayesgait.core._checkpoint import Checkpoint
from bayesgait.core._errors import InputError, warn
from bayesgait.core._progress import Progress, silent

CPU = torch.device("cpu")
_DRAWN_NUMBERS = 8_000_000
_MANY_LABELS, _MANY_ITEMS = 20_000, 1_000
_ALLOWED_THREADS = ContextVar("threads", default=0)


@dataclass(frozen=True)
class Runtime:
    device: torch.device = CPU
    progress: Progress = silent
    checkpoint: Checkpoint = field(default_factory=Checkpoint)

    def random_state(self) -> dict[str, Tensor]:
        """For a snapshot, so that a resumed fit draws what an unbroken one would."""
        on_card = {"random/cuda": torch.cuda.get_rng_state(self.device)} if self.device.type == "cuda" else {}
        return {"random/cpu": torch.get_rng_state()} | on_card

    def restore_random_state(self, tensors: dict[str, Tensor]) -> None:
        torch.set_rng_state(tensors["random/cpu"])
        if self.device.type == "cuda" and "random/cuda" in tensors:
            torch.cuda.set_rng_state(tensors["random/cuda"], self.device)


@dataclass(frozen=True)
class Convergence:
    """How one stage of a fit ended. It is stored in ``run.json``, so ``details`` holds plain values.

    ``converged`` is None for a stage that runs a set number of steps by design. ``trace`` follows the
    quantity named by ``objective``, at evenly spaced points up to ``steps``.
    """

    stage: str
    converged: bool | None
    steps: int
    objective: str
    trace: list[float]
    details: dict[str, Any] = field(default_factory=dict)


def resolve_device(name: str | torch.device, *, large: bool = True) -> torch.device:
    """``auto`` is a GPU if the work is ``large`` and this process can have a card that works."""
    if name == "auto":
        if not (large and torch.cuda.is_available()):
            return CPU
        try:
            return _gpu(None)
        except InputError as error:
            # Processes must agree on the kind of device, and each knows only its own card's faults.
            if 1 < _local_processes() <= torch.cuda.device_count():
                raise
            warn(f"The CPU is used. {error}")
            return CPU
    try:
        device = torch.device(name)
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise InputError(f"Unknown device {name!r}: choose auto, cpu or cuda.")
    return CPU if device.type == "cpu" else _gpu(device.index)


def is_large(labels: int, items_with_inputs: int = 0) -> bool:
    """Whether a fit's arithmetic outweighs the launch of a few hundred GPU kernels in every step."""
    return labels >= _MANY_LABELS or items_with_inputs >= _MANY_ITEMS


def _local_processes() -> int:
    """How many ``torchrun`` has started on this machine."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def _gpu(index: int | None) -> torch.device:
    cards, processes = torch.cuda.device_count(), _local_processes()
    if (index or 0) >= cards:
        name = "cuda" if index is None else f"cuda:{index}"
        raise InputError(f"Device {name} was asked for, but torch finds no such GPU. Use --device cpu.")
    if processes > cards:
        raise InputError(
            f"torchrun started {processes} processes, and each needs a GPU of its own, but torch finds "
            f"{cards}. Use --nproc-per-node {cards}, or --device cpu."
        )
    if processes > 1:
        own = int(os.environ["LOCAL_RANK"])
        if index not in (None, own):
            raise InputError(
                f"Under torchrun each process takes its own GPU, so they cannot all have cuda:{index}. "
                "Use --device cuda, and choose the cards with CUDA_VISIBLE_DEVICES."
            )
        index = own
    device = torch.device("cuda", torch.cuda.current_device() if index is None else index)
    try:
        torch.ones((), device=device).item()
    except RuntimeError as error:  # Above all, a card too old or too new for this build's kernels.
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"torch {torch.__version__} cannot run on {device} ({cause}). Install a build of torch for that "
            "card, or use --device cpu."
        ) from None
    return device


@contextmanager
def isolated(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Seed torch, which Pyro draws from, and give the caller's random state back afterwards.

    Validation is off inside: it costs a fifth of a step and waits on the GPU. Engines check their own loss.
    Torch has one thread inside, but for :func:`all_threads`: small tensors gain nothing from more, and each
    operation would wait for a thread whose core another program has taken.
    """
    gpus = [device.index] if device.type == "cuda" else []
    allowed = _ALLOWED_THREADS.set(_ALLOWED_THREADS.get() or torch.get_num_threads())
    try:
        with torch.random.fork_rng(devices=gpus), pyro.validation_enabled(False), _threads(1):
            torch.default_generator.manual_seed(seed)
            for gpu in gpus:
                torch.cuda.default_generators[gpu].manual_seed(seed)
            yield
    finally:
        _ALLOWED_THREADS.reset(allowed)


def all_threads(large: bool = True) -> AbstractContextManager[None]:
    """The caller's own number of threads again, for ``large`` work: operations of a millisecond or more."""
    return _threads((large and _ALLOWED_THREADS.get()) or torch.get_num_threads())


@contextmanager
def _threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def draw_count(asked: int | None, size: int) -> int:
    """How many posterior draws of ``size`` numbers each to keep."""
    return asked or max(100, min(1000, _DRAWN_NUMBERS // size // 100 * 100))
