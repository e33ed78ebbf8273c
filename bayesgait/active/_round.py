"""One round of suggestions: from a checked request, a fit and a state to questions and the next state."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesgait.active._beliefs import entropy
from bayesgait.active._classes import choose_classes, information
from bayesgait.active._design import design
from bayesgait.active._from_fit import class_beliefs, score_beliefs
from bayesgait.active._paper import ANNOTATORS_PER_ITEM, DensityGraph, choose_by_criteria
from bayesgait.active._pool import NOBODY, Pool, Question
from bayesgait.active._qlearning import Agent
from bayesgait.active._request import Request, whole_number
from bayesgait.active._scores import choose_scores
from bayesgait.active._state import State
from bayesgait.classes._result import ClassFit
from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._ids import Ids
from bayesgait.core._labels import DEFAULT_ANNOTATOR, DEFAULT_ATTRIBUTE
from bayesgait.scores._result import ScoreFit


def plan_round(
    request: Request, state: State | None, *, count: int, per_annotator: int | None, seed: int
) -> tuple[pd.DataFrame, State]:
    labels, fit = request.labels, request.fit
    count, seed = whole_number(count, "count"), whole_number(seed, "seed", 0)
    most = count if per_annotator is None else whole_number(per_annotator, "per_annotator")
    state = _caught_up(state or State(request.kind), request, len(labels or ()))
    room = np.full(len(request.annotators), min(most, 2**62))
    earlier, settled = state.questions(), len(state.asked) - state.waiting

    def pool_of(attributes: Ids) -> Pool:
        pool = Pool(request.kind, request.items, request.annotators, attributes, request.groups, room)
        if labels is not None:
            pool.note(labels.to_frame())
        pool.note(earlier[:settled])
        pool.note(earlier[settled:], waiting=True)
        return pool

    known = tuple(name for name in request.attributes if fit and name in fit.labels.attributes)
    fresh = tuple(name for name in request.attributes if name not in known)
    tables, agent = [], state.agent
    if fresh:
        if fit is not None:
            warn(f"The run has no labels of {name_list(fresh)}, so a balanced design asks about that.")
        pool = pool_of(fresh)
        share = -(-count * len(fresh) // len(request.attributes))
        per_item = ANNOTATORS_PER_ITEM if request.method == "paper" else 1
        tables.append(pool.table(design(pool, share, np.random.default_rng(seed), per_item=per_item)))
        lacking = len(set(pool.parts().part)) - len(pool.members()) * len(fresh) if pool.paired else 0
        if lacking > 0:
            warn(f"These pairs do not connect all the items: that takes at least {lacking:,} more.")
    if known and (rest := count - sum(map(len, tables))):
        assert fit is not None
        assert request.new is not None
        pool, random = pool_of(known), np.random.default_rng([seed, len(fit.labels), len(earlier)])
        if isinstance(fit, ScoreFit):
            table = pool.table(choose_scores(score_beliefs(fit, pool, request.new), pool, rest, random))
        else:
            assert isinstance(fit, ClassFit)
            table, agent = _class_questions(request, fit, pool, rest, agent, random)
        tables.append(table)
    table = pd.concat([part for part in tables if len(part)] or tables[:1], ignore_index=True)
    if table.empty:
        warn("There is nothing left to ask: these annotators have been asked every question.")
    elif len(table) < count:
        cause = "are left to ask" if room.any() else "fit within the limit per annotator"
        warn(f"Only {len(table):,} of the {count:,} questions {cause}.")
    asked = tuple(tuple(map(str, row)) for row in table[state.columns].itertuples(index=False))
    state = replace(state, asked=state.asked + asked, waiting=state.waiting + len(asked), agent=agent)
    if request.attributes == (DEFAULT_ATTRIBUTE,):
        table = table.drop(columns="attribute")
    if request.annotators == (DEFAULT_ANNOTATOR,):
        table["annotator"] = None
    return table, state


def _caught_up(state: State, request: Request, labels: int) -> State:
    if state.kind != request.kind:
        raise InputError(f"The state is of a study of {state.kind}, not {request.kind}. Name a new file.")
    if labels <= state.labels:
        # Nothing has come of the last action, so there is nothing to reward.
        state = replace(state, agent=replace(state.agent, action=None))
    return state if labels == state.labels else replace(state, labels=labels, waiting=0)


def _class_questions(
    request: Request, fit: ClassFit, pool: Pool, count: int, agent: Agent, random: np.random.Generator
) -> tuple[pd.DataFrame, Agent]:
    assert request.new is not None
    probabilities, points, panel = class_beliefs(fit, pool, request.new)
    given = (probabilities, panel, pool.allowed(), count)
    if request.method == "paper":
        # The mean, because the pool may grow between rounds. Rewards are rescaled, so the unit is immaterial.
        uncertainty = float(entropy(probabilities).mean())
        agent, criteria = agent.learn(uncertainty).act(uncertainty, random)
        picks = choose_by_criteria(
            *given,
            criteria=criteria,
            graph=None if points is None else DensityGraph.build(points),
            taken=np.array([item for item, _, _ in pool.asked], dtype=np.int64),
            room=pool.room,
            printed=fit.posterior.record.settings.classes.annotators == "paper",
            random=random,
        )
        chosen = [
            (item, person, information(probabilities[[item]], panel.confusion[None, [person]])[0].item())
            for item, person in picks
        ]
    else:
        agent = replace(agent, action=None)
        chosen = choose_classes(*given, points=points, room=pool.room, random=random, waiting=pool.waiting)
    questions = [Question(item, NOBODY, 0, person) for item, person, _ in chosen]
    for question in questions:
        pool.ask(question)
    return pool.table(questions).assign(gain=np.round([gain for *_, gain in chosen], 4)), agent
