"""Two CPU processes on loopback, under torchrun."""

import os
import socket
import subprocess
import sys

import pytest
import torch

SCRIPT = """
import os, sys, warnings
import torch
from torch import nn
import bayesgait as bg
from bayesgait.engines import _parallel
from bayesgait.scores.inference._amortised import AmortisedGuide, AmortisedLoss
from bayesgait.scores.inference._guide import ScoreGuide
from bayesgait.scores.inference._start import rough_start
from bayesgait.encoders import GaitSet

warnings.simplefilter("ignore")
rank = os.environ["RANK"]
panel = ["careful"] * 2
study = bg.simulate.simulate_comparisons(items=6, new_items=0, annotators=panel, inputs="silhouettes")
torch.manual_seed(0)
model = bg.models.ScoreModel()
data = model.prepare(bg.read_labels(study.labels))
rest = ScoreGuide(model, data, rough_start(data))
frames = torch.rand(6, 3, 64, 44)
guide = AmortisedGuide(GaitSet(), lambda net, items: net(frames[items, :2], frames[items, 1:]), rest)
nn.init.normal_(guide.weight)
# Without sampling noise, a gradient depends only on which pairs are in the batch.
others = rest.others()
rest.others = lambda: others
sampler = torch.distributions.Normal.rsample
torch.distributions.Normal.rsample = lambda self, shape=(): self.loc
loss, pairs = AmortisedLoss(model, guide, data), torch.arange(5)

def gradient(value):
    loss.zero_grad()
    value.backward()
    return torch.cat([parameter.grad.flatten() for parameter in loss.parameters()])

found = {"alone": gradient(loss(pairs)), "half": gradient(loss(pairs[::2]))}
with _parallel.process_group(torch.device("cpu")):
    step = _parallel.replicated(loss, lambda: pairs)  # It must outlive the backward pass.
    found["together"] = gradient(step())
    torch.distributions.Normal.rsample = sampler
    short = {"svi": {"max_steps": 4}, "draws": 10, "encoder": {"batch_size": 4, "frames": 2, "epochs": 1}}
    fit = bg.fit(study.labels, silhouettes=study.silhouettes, config=short, device="cpu", out=f"run{rank}")
torch.save(found | {"scores": fit.posterior.terms["score"]}, f"{rank}.pt")
"""


@pytest.mark.slow
def test_two_processes_have_one_processs_gradient_and_only_one_writes(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launch = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    subprocess.run(
        [sys.executable, *launch, "train.py"],
        cwd=tmp_path,
        check=True,
        env=os.environ | loopback,
        timeout=500,
    )
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    size = first["alone"].norm()
    assert (first["together"] - first["alone"]).norm() < 1e-3 * size
    assert (first["half"] - first["alone"]).norm() > 0.05 * size
    assert torch.equal(first["together"], second["together"])
    assert torch.equal(first["scores"], second["scores"])
    assert (tmp_path / "run0" / "run.json").exists()
    assert not (tmp_path / "run1").exists()
