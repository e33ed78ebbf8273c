"""What an earlier or interrupted fit of classes hands on to a later one. Items are matched by their ids."""

from dataclasses import replace

import torch
from torch import Tensor

from bayesgait.classes._classifier import DenseClassifier
from bayesgait.classes._kernel import Basis, ClassKernel
from bayesgait.classes._result import ClassFit
from bayesgait.classes.ep._run import Sites
from bayesgait.core._checkpoint import Checkpoint
from bayesgait.core._ids import Ids, positions
from bayesgait.core._runtime import Runtime
from bayesgait.runs._job import Job


def earlier_sites(job: Job, items: Ids, kernel: ClassKernel, log_weights: Tensor) -> Sites | None:
    """EP's earlier sites, at the items' new positions. Those of no use now are at -1.

    Only these are handed on, and only where the (I, C) ``log_weights`` still bear them out. Otherwise an
    earlier classifier could take the new labels for outliers, and end worse than a new one.
    """
    earlier = job.start.posterior if isinstance(job.start, ClassFit) else None
    if earlier is None or list(map(str, earlier.labels.scale)) != list(map(str, job.labels.scale)):
        return None
    classifier = earlier.classifier
    if (
        not isinstance(classifier, DenseClassifier)
        or classifier.kernel.lengths.keys() != kernel.lengths.keys()
    ):
        return None
    sites = Sites(**{name: value.to(log_weights.device) for name, value in vars(classifier.sites).items()})
    at = torch.from_numpy(positions(items, earlier.items)).to(log_weights.device)[sites.items]
    borne_out = log_weights[at].argmax(1) == sites.probabilities.argmax(1)
    return replace(sites, items=torch.where(borne_out, at, -1))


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
