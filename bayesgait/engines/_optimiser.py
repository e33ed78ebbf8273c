"""The stochastic optimiser behind every variational fit."""

import math
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from bayesgait.core._errors import FitError
from bayesgait.core._runtime import Convergence, Runtime
from bayesgait.core._settings._svi import SVISettings
from bayesgait.engines._adam import Adam

ROUND = 20
"""Steps between looks at the loss. In between, nothing is copied from the device."""
_HALVINGS, _MOST_HALVINGS = 3, 8


@dataclass
class _State:
    steps: int = 0
    halvings: int = 0
    stalled_rounds: int = 0
    settled: bool = False
    trace: list[float] = field(default_factory=list)


def optimise(
    loss: Callable[[], Tensor],
    module: nn.Module,
    *,
    stage: str,
    settings: SVISettings,
    runtime: Runtime,
    tolerance: float = 0.0,
    patience: int = 1,
    steps: int | None = None,
    groups: Iterable[dict[str, Any]] | None = None,
    prepare: Callable[[], None] | None = None,
    objective: str = "ELBO",
) -> Convergence:
    """Minimise a noisy loss over ``module``'s parameters with Adam.

    Whenever ``patience`` rounds in a row gain less than their noise plus ``tolerance``, the step size is
    halved. The stage has converged when that happens again after the third halving or a later one, with the
    loss steady at its best; the parameters are then those of the last round, averaged.

    Parameters
    ----------
    loss
        One estimate of minus the objective; without a graph, if it has set the gradients itself. For a
        resumed fit to be exact, it must draw from torch's generator and keep no state across rounds outside
        ``module.state_dict()``.
    stage
        Names the progress bar and the snapshot, so it is unique within a fit.
    steps
        Run this many steps under a cosine decay instead, and judge no convergence.
    groups
        Adam's parameter groups, where some need their own ``lr``.
    prepare
        Called before each round.
    """
    trained = [parameter for parameter in module.parameters() if parameter.requires_grad]
    optimiser = Adam(groups or [{"params": trained}], settings.learning_rate)
    limit = steps or settings.max_steps
    state = restore_training(stage, module, optimiser, runtime)
    module.zero_grad()
    while state.steps < limit and not state.settled and state.halvings <= _MOST_HALVINGS:
        if prepare:
            prepare()
        last = steps is None and state.halvings >= _HALVINGS
        totals = [torch.zeros_like(parameter) for parameter in trained] if last else []
        losses = []
        for _ in range(min(ROUND, limit - state.steps)):
            value = loss()
            if value.requires_grad:
                value.backward()
            optimiser.step(0.5**state.halvings if steps is None else _cosine(state.steps, steps))
            losses.append(value.detach())
            if last:
                torch._foreach_add_(totals, [parameter.detach() for parameter in trained])
            state.steps += 1
            rounds_left = max(1, _HALVINGS + 2 - state.halvings) * patience
            runtime.progress(stage, state.steps, steps or min(limit, state.steps + rounds_left * ROUND))
        stalled, steady = _record(state, torch.stack(losses), tolerance, stage)
        state.stalled_rounds = state.stalled_rounds + 1 if stalled and steps is None else 0
        if state.stalled_rounds == patience:
            state.halvings, state.stalled_rounds, state.settled = state.halvings + 1, 0, last and steady
        if state.settled:
            for parameter, total in zip(trained, totals, strict=True):
                parameter.data.copy_(total / len(losses))
        if runtime.checkpoint.due():
            snapshot_training(stage, module, optimiser, state, runtime)
    if not all(parameter.isfinite().all() for parameter in trained):
        raise _diverged(stage, state.steps)
    runtime.progress(stage, state.steps, state.steps)
    return Convergence(stage, None if steps else state.settled, state.steps, objective, state.trace)


def _cosine(step: int, steps: int) -> float:
    warm_up = min(1.0, (step + 1) / (0.1 * steps))
    return warm_up * 0.5 * (1 + math.cos(math.pi * step / steps))


def _record(state: _State, losses: Tensor, tolerance: float, stage: str) -> tuple[bool, bool]:
    """Add a round to the trace. Says whether it gained nothing, and whether the objective is steady.

    It is not steady while it lies well below its best, or is too noisy for a gain to show.
    """
    losses = losses.cpu().double()
    if not losses.isfinite().all():
        raise _diverged(stage, state.steps)
    state.trace.append(-losses.mean().item())
    if len(state.trace) < 2 or len(losses) < ROUND:
        return False, False
    # Successive differences measure the noise without counting the trend.
    noise = losses.diff().std().item() / math.sqrt(2 * ROUND)
    now, slack = state.trace[-1], 1 + 0.01 * min(map(abs, state.trace))
    steady = noise < 2 * slack and max(state.trace) - now < 4 * noise + tolerance + slack
    return now - state.trace[-2] < noise + tolerance, steady


def _diverged(stage: str, steps: int) -> FitError:
    return FitError(
        f"The loss stopped being finite by step {steps} of '{stage}'. Try a smaller learning_rate."
    )


def snapshot_training(
    stage: str, module: nn.Module, optimiser: Adam, state: _State, runtime: Runtime
) -> None:
    tensors = {f"module/{name}": value for name, value in module.state_dict().items()}
    tensors |= {f"adam/{name}": value for name, value in optimiser.state().items()}
    runtime.checkpoint.save(stage, tensors | runtime.random_state(), asdict(state))


def restore_training(stage: str, module: nn.Module, optimiser: Adam, runtime: Runtime) -> _State:
    found = runtime.checkpoint.load(stage)
    if found is None:
        return _State()
    tensors, facts = found
    module.load_state_dict({name: tensors[f"module/{name}"] for name in module.state_dict()})
    for name, value in optimiser.state().items():
        value.copy_(tensors[f"adam/{name}"])
    runtime.restore_random_state(tensors)
    return _State(**facts)
