"""Long and Hua's Markov decision process over criteria and trade-offs, learned by Q-learning."""

from dataclasses import dataclass, field, replace
from itertools import product
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field, FiniteFloat, PlainValidator, TypeAdapter

from bayesgait.active._beliefs import Floats

STATES = tuple(product(("entropy", "margin"), ("rate", "likelihood")))
"""The criterion for items, and the one for annotators. Graph density is part of every state."""
BETAS = (0.25, 0.5, 0.75, 1.0)
ACTIONS = tuple(product(BETAS, range(len(STATES))))
LEARNING_RATE = DISCOUNT = 0.5


class Criteria(NamedTuple):
    beta: float
    uncertainty: str
    annotators: str


def _read_table(stored: object) -> Floats:
    rows = TypeAdapter(list[list[FiniteFloat]]).validate_python(stored)
    if list(map(len, rows)) != [len(ACTIONS)] * len(STATES):
        raise ValueError("the Q-table has the wrong shape")
    return np.array(rows)


@dataclass(frozen=True, eq=False)
class Agent:
    """What is carried from round to round. The annotations check it when it is read from a file.

    Attributes
    ----------
    table : (states, actions)
        Q.
    action, entropy
        The action that awaits its reward, and the pool's entropy when it was taken.
    falls
        The least and the greatest fall in entropy so far.
    """

    table: Annotated[Floats, PlainValidator(_read_table)] = field(
        default_factory=lambda: np.zeros((len(STATES), len(ACTIONS)))
    )
    state: Annotated[int, Field(ge=0, lt=len(STATES))] = 0
    action: Annotated[int, Field(ge=0, lt=len(ACTIONS))] | None = None
    entropy: FiniteFloat = 0.0
    falls: tuple[FiniteFloat, FiniteFloat] | None = None

    def learn(self, entropy: float) -> Self:
        """Reward the last action with the fall in entropy, rescaled to [-1, 1] by the falls so far."""
        if self.action is None:
            return self
        fall = self.entropy - entropy
        low, high = min((fall, *(self.falls or ()))), max((fall, *(self.falls or ())))
        reward = 2 * (fall - low) / (high - low) - 1 if high > low else 0.0
        following = ACTIONS[self.action][1]
        table = updated(self.table, self.state, self.action, reward, following)
        return replace(self, table=table, state=following, action=None, falls=(low, high))

    def act(self, entropy: float, random: np.random.Generator) -> tuple[Self, Criteria]:
        """Take the best action. Ties are broken at random, which is the only exploration."""
        values = self.table[self.state]
        action = int(random.choice(np.flatnonzero(values == values.max())))
        beta, following = ACTIONS[action]
        return replace(self, action=action, entropy=entropy), Criteria(beta, *STATES[following])


def updated(table: Floats, state: int, action: int, reward: float, following: int) -> Floats:
    """The standard update. Eq. 14 prints Q(s, a) inside gamma's bracket, which agrees only at gamma = 1."""
    table = table.copy()
    target = reward + DISCOUNT * table[following].max()
    table[state, action] += LEARNING_RATE * (target - table[state, action])
    return table
