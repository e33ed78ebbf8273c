"""Mini-batch Adam over pairs (section 4.2 of Shehata et al.), and the networks that it trains.

A network maps (R, J) positions of items to (R, V, O, J) outputs.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from bayesgait.core._errors import FitError
from bayesgait.core._runtime import Convergence, Runtime
from bayesgait.core._settings._paper import Recipe
from bayesgait.engines._adam import Adam
from bayesgait.engines._optimiser import restore_training, snapshot_training
from bayesgait.shehata._heads import Heads, standardised
from bayesgait.shehata._objective import PairObjective
from bayesgait.shehata._pairs import Pairs


class FrozenNetwork(nn.Module):
    """Heads on (I, D) standardised inputs that never change."""

    inputs: Tensor

    def __init__(self, heads: Heads, inputs: Tensor) -> None:
        super().__init__()
        self.heads = heads
        self.register_buffer("inputs", inputs, persistent=False)

    def forward(self, items: Tensor) -> Tensor:
        return self.heads(nn.functional.embedding(items, self.inputs))


class EncodedNetwork(nn.Module):
    """An encoder trained end to end with its heads. Each batch is standardised by its own walks."""

    def __init__(
        self, heads: Heads, encoder: nn.Module, encode: Callable[[nn.Module, Tensor], Tensor]
    ) -> None:
        super().__init__()
        self.heads, self.encoder, self._encode = heads, encoder, encode

    def forward(self, items: Tensor) -> Tensor:
        distinct, place = items.unique(return_inverse=True)
        embedding = self._encode(self.encoder, distinct)
        return self.heads(standardised(embedding, embedding)[place])


class ItemScores(nn.Module):
    """With no inputs, one attribute's mu for each item, and a common sigma.

    A free sigma for each item would shrink to nothing around that item's few labels.
    """

    def __init__(self, items: int, device: torch.device) -> None:
        super().__init__()
        self.means = nn.Parameter(torch.zeros(items, device=device))
        self.spread = nn.Parameter(torch.zeros((), device=device))

    def forward(self, items: Tensor) -> Tensor:
        return torch.stack([self.means[items], self.spread.expand(items.shape)], 1)[:, None]


def train_pairs(
    network: nn.Module,
    objective: PairObjective,
    pairs: Pairs,
    *,
    recipe: Recipe,
    runtime: Runtime,
    stage: str,
    after_epoch: Callable[[], None] | None = None,
) -> Convergence:
    """Run the recipe's epochs. Adam treats each weight alone, so stacked networks never interact."""
    rate = recipe.item_rate if isinstance(network, ItemScores) else recipe.learning_rate
    own = {"params": list(network.parameters()), "lr": rate, "weight_decay": recipe.weight_decay}
    optimiser = Adam([own, *objective.groups()], 1e-3, memory=0.999)
    both = nn.ModuleList([network, objective])
    state = restore_training(stage, both, optimiser, runtime)
    steps = recipe.epochs * pairs.steps(recipe.batch_size)
    while state.steps < steps:
        total = torch.zeros((), device=runtime.device)
        for batch in pairs.epoch(recipe.batch_size, runtime.device):
            loss = objective(network(batch.items), batch).sum()
            loss.backward()
            optimiser.step()
            total += loss.detach()
            state.steps += 1
            runtime.progress(stage, state.steps, steps)
        if not (total + sum(parameter.detach().sum() for parameter in both.parameters())).isfinite():
            raise FitError(
                f"The loss stopped being finite by step {state.steps} of '{stage}'. "
                "Try smaller rates in the recipe's [paper] table."
            )
        state.trace.append(total.item() / len(pairs))
        if after_epoch:
            after_epoch()
        if runtime.checkpoint.due():
            snapshot_training(stage, both, optimiser, state, runtime)
    return Convergence(stage, None, state.steps, "Loss per pair", state.trace)
