"""Timing and peak memory for the benchmarks."""

import multiprocessing
import os
import resource
import signal
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch


def timed(work: Callable[..., Any], *args: Any, **options: Any) -> tuple[float, Any]:
    began = time.perf_counter()
    result = work(*args, **options)
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - began, result


def within(seconds: int, work: Callable[[], Any]) -> Any:
    """The result, or None if it takes longer."""

    def stop(*_: object) -> None:
        raise TimeoutError

    previous = signal.signal(signal.SIGALRM, stop)
    signal.alarm(seconds)
    try:
        return work()
    except TimeoutError:
        return None
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, previous)


def peak_gb() -> float:
    """This process's peak. On Linux ``ru_maxrss`` would count its parent's too."""
    status = Path("/proc/self/status")
    if status.exists():
        return 1024 * int(status.read_text().split("VmHWM:")[1].split()[0]) / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


def in_fresh_process(work: Callable[..., Any], *args: Any) -> Any:
    """Run it with a peak memory of its own, and an empty cache of silhouettes."""
    with (
        tempfile.TemporaryDirectory() as cache,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
    ):
        return pool.submit(_quietly, cache, work, *args).result()


def _quietly(cache: str, work: Callable[..., Any], *args: Any) -> Any:
    os.environ["BAYESGAIT_CACHE"] = cache
    warnings.simplefilter("ignore")
    return work(*args)
