"""What an earlier or interrupted fit of classes hands on to a later one. Items are matched by their ids."""

from dataclasses import fields, replace

import torch
from torch import Tensor

from bayesgait.classes._classifier import DenseClassifier
from bayesgait.classes._kernel import Basis, ClassKernel
from bayesgait.classes._result import ClassFit
from bayesgait.classes._votes import Votes
from bayesgait.classes.ep._gem import Sites
from bayesgait.core._checkpoint import Checkpoint
from bayesgait.core._ids import Ids, positions
from bayesgait.core._runtime import Runtime
from bayesgait.inputs._base import Blocks
from bayesgait.runs._job import Job

_GROWTH = 1.5
"""The kernel is learned again once the labelled items have grown by this factor."""


def _earlier(job: Job) -> ClassFit | None:
    """The earlier fit, if it has the same classes."""
    if isinstance(job.start, ClassFit) and list(map(str, job.start.labels.scale)) == list(
        map(str, job.labels.scale)
    ):
        return job.start
    return None


def earlier_probabilities(job: Job, items: Ids, votes: Votes) -> Tensor | None:
    """(I, C) the earlier q(y), and the shares of the votes for new items."""
    if (earlier := _earlier(job)) is None:
        return None
    at = torch.from_numpy(positions(earlier.posterior.items[: earlier.posterior.known], items))
    old = earlier.posterior.apparent[at].to(job.runtime.device)
    return torch.where((at >= 0).to(old.device)[:, None], old, votes.shares())


def earlier_kernel(job: Job, blocks: Blocks, items: int) -> tuple[ClassKernel, int] | None:
    """The earlier kernel and the number of items that it was learned from, while it still suits."""
    earlier = _earlier(job)
    if (
        earlier is None
        or earlier.posterior.classifier is None
        or (job.encoder is not None and job.settings.encoder.train)
    ):
        return None
    classifier, before = earlier.posterior.classifier, earlier.posterior.record
    same = all(
        getattr(before.settings.classes, name) == getattr(job.settings.classes, name)
        for name in ("kernel", "length", "noise", "standardise")
    )
    # SVI learns more white noise than EP, so its kernel is not handed on.
    suits = same and before.engine == "ep" and set(classifier.kernel.lengths) <= set(blocks)
    if suits and 1 / _GROWTH < items / classifier.learned_from < _GROWTH:
        return classifier.kernel, classifier.learned_from
    return None


def earlier_sites(job: Job, items: Ids, kernel: ClassKernel) -> Sites | None:
    """EP's earlier sites at the items' new positions, or at -1 for items that have gone."""
    earlier = _earlier(job)
    if earlier is None or not isinstance(earlier.posterior.classifier, DenseClassifier):
        return None
    if earlier.posterior.classifier.kernel.lengths.keys() != kernel.lengths.keys():
        return None
    sites = earlier.posterior.classifier.sites
    sites = replace(sites, items=torch.from_numpy(positions(items, earlier.posterior.items))[sites.items])
    return Sites(**{part.name: getattr(sites, part.name).to(job.runtime.device) for part in fields(sites)})


def resumable_basis(basis: Basis, runtime: Runtime) -> tuple[Basis, Runtime]:
    """The basis that SVI's snapshots have their weights on, which is this one if the fit is new.

    Eigenvectors differ between machines in sign, and where eigenvalues are close, in direction. If the
    inducing points have moved too, with the kernel or the encoder, the snapshots are of no use.
    """
    found = runtime.checkpoint.load("Basis")
    if found is None:
        runtime.checkpoint.save("Basis", {"inducing": basis.inducing, "projection": basis.projection}, {})
        return basis, runtime
    inducing, projection = (found[0][name].to(basis.inducing) for name in ("inducing", "projection"))
    if inducing.shape == basis.inducing.shape and torch.allclose(inducing, basis.inducing, atol=1e-4):
        return Basis(basis.name, inducing, projection), runtime
    return basis, replace(runtime, checkpoint=Checkpoint())
