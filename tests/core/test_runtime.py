"""Choosing a device, on imagined machines."""

import pytest
import torch

import bayesgait as bg
from bayesgait.core._runtime import CPU, is_large, resolve_device


@pytest.fixture
def machine(monkeypatch):
    def imagine(cards, *, processes=None, rank=0, kernels=True):
        def ones(shape, device):
            if not kernels:
                raise RuntimeError("CUDA error: no kernel image is available\nCompile with more checks.")
            return torch.zeros(shape)

        monkeypatch.setattr(torch.cuda, "is_available", lambda: cards > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: cards)
        monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
        monkeypatch.setattr(torch, "ones", ones)
        monkeypatch.setenv("LOCAL_WORLD_SIZE", str(processes or 1))
        monkeypatch.setenv("LOCAL_RANK", str(rank))

    return imagine


def test_auto_takes_a_gpu_only_for_large_work(machine):
    machine(1)
    assert resolve_device("auto", large=is_large(600, 60)) == CPU
    for size in ((100_000, 0), (5_000, 5_000)):
        assert resolve_device("auto", large=is_large(*size)) == torch.device("cuda:0")
    assert resolve_device("cuda", large=False) == torch.device("cuda:0")


def test_a_card_without_kernels_is_passed_over_or_refused(machine):
    machine(1, kernels=False)
    with pytest.warns(bg.BayesgaitWarning, match="CPU is used.*no kernel image"):
        assert resolve_device("auto") == CPU
    with pytest.raises(bg.InputError, match="Install a build"):
        resolve_device("cuda")
    machine(2, processes=2, kernels=False)
    with pytest.raises(bg.InputError, match="Install a build"):
        resolve_device("auto")


def test_under_torchrun_each_process_has_its_own_card(machine):
    for rank in range(2):
        machine(2, processes=2, rank=rank)
        assert {resolve_device(name).index for name in ("auto", "cuda", f"cuda:{rank}")} == {rank}
    with pytest.raises(bg.InputError, match="cannot all have cuda:0"):
        resolve_device("cuda:0")


@pytest.mark.parametrize("rank", range(3))
def test_with_too_few_cards_all_processes_act_alike(machine, rank):
    machine(2, processes=3, rank=rank)
    with pytest.raises(bg.InputError, match="--nproc-per-node 2"):
        resolve_device("cuda")
    with pytest.warns(bg.BayesgaitWarning, match="CPU is used"):
        assert resolve_device("auto") == CPU
