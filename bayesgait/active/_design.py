"""A balanced first round, for when there is no model to ask."""

from collections.abc import Iterator
from itertools import chain, zip_longest

import numpy as np

from bayesgait.active._pool import NOBODY, Pool, Question, topic
from bayesgait.core._ids import Index


def design(pool: Pool, count: int, random: np.random.Generator, *, per_item: int = 1) -> list[Question]:
    """Up to ``count`` questions that are spread evenly over items, sides and annotators.

    Within a group no topic gets another annotator until all have as many. The same generator state gives the
    same sequence of topics, so a later call carries on where the pool's earlier questions stop. A topic's
    attributes go to one person, who then watches it once.
    """
    topics: Iterator[tuple[int, int, int]]
    if pool.paired:
        # Generators of their own keep the topics independent of the draws of annotators.
        members = pool.members()
        laps = [
            _laps(*pair, len(pool.annotators))
            for pair in zip(members, random.spawn(len(members)), strict=True)
        ]
        topics = chain.from_iterable(filter(None, chain.from_iterable(zip_longest(*laps))))
    else:
        order = random.permutation(len(pool.items)).tolist()
        wanted = range(per_item, len(pool.annotators) + 1 + per_item, per_item)
        topics = ((item, NOBODY, times) for times in wanted for item in order for _ in range(per_item))
    load = np.zeros(len(pool.annotators))
    for people in pool.asked.values():
        load[list(people - {NOBODY})] += 1
    chosen: list[Question] = []
    for first, second, times in topics:
        preference = load + random.random(len(load))
        for attribute in range(len(pool.attributes)):
            if len(chosen) == count or not pool.room.any():
                return chosen
            free = pool.available(first, second, attribute)
            if free.any() and len(pool.asked.get(topic(first, second, attribute), ())) < times:
                person = int(np.where(free, preference, np.inf).argmin())
                chosen.append(Question(first, second, attribute, person))
                pool.ask(chosen[-1])
                load[person] += 1
    return chosen


def _laps(
    members: Index, random: np.random.Generator, annotators: int
) -> Iterator[list[tuple[int, int, int]]]:
    """Laps of (first, second, how many annotators it should have by now).

    The items stand in a circle, and a lap compares each with the one a fixed number of places on. So every
    item is once on each side, the first lap connects them all, and the laps hold every pair once.
    """
    circle, size = random.permutation(members), len(members)
    strides = [1, *random.permutation(np.arange(2, size // 2 + 1)).tolist()] if size > 1 else []
    # One more pass than annotators, since those who are absent count towards a topic's share.
    for times in range(1, annotators + 2):
        for stride in strides:
            # Every other pair first, so that half a lap already covers all the items.
            places = np.arange(size // 2 if 2 * stride == size else size)
            places = places[np.argsort(places // stride % 2, kind="stable")]
            sides = [circle[places].tolist(), circle[(places + stride) % size].tolist()]
            first, second = sides if times % 2 else sides[::-1]
            yield [(one, other, times) for one, other in zip(first, second, strict=True)]
