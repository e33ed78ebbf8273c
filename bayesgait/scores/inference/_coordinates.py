"""Coordinates in which the score model's posterior is roughly standard normal.

The guide is a Gaussian in them, and the chains move in them. They only make that efficient: the density is
the model's own, however poorly they suit it. They undo three things.

- A block's values shrink with its sd where the labels say little of them, and stay put where they say much.
  So each value is standardised by the mean and precision that its sd and its labels' ``pull`` and
  ``information`` would give it (Papaspiliopoulos et al. 2007). The sd can then move and carry them along.
- Scores can grow as acuities fall, and boundaries as widths fall, and no answer changes. Scores and
  boundaries can also grow together at little cost. So both are measured in a unit that follows those.
- A row of a transition matrix is a point on a sphere, squared. Its prior and its labels are Gaussian there.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.distributions import biject_to, constraints

from bayesgait.scores.inference._design import Design, LinearGaussian
from bayesgait.scores.model._bins import pick
from bayesgait.scores.model._blocks import Block, Sites
from bayesgait.scores.model._data import ScoreData, Table
from bayesgait.scores.model._likelihood import fisher_information
from bayesgait.scores.model._model import ScoreModel, latent_sites, table_terms, with_fixed

_ROWS = 700_000
_FEW_LABELS = 5
_ITEM_PACE = 0.6
_WIDEST = 0.6
"""The sd of a habit beyond which the chains move it no faster."""


class Coordinates:
    """A smooth map from (C, size) points onto every site. ``start`` holds a first value for any of them.

    A point holds the ``shared`` sites, the blocks of ``habits``, the ``linear`` blocks and the ``matrices``.
    """

    def __init__(self, model: ScoreModel, data: ScoreData, start: Mapping[str, Tensor]) -> None:
        self._model, self.data, self.design = model, data, Design(data)
        sites = latent_sites(model, data)
        blocks = {block.name: block for block in (*data.habits, *data.linear)}
        self._tables = {name: t for t in data.tables if (name := f"transition{t.suffix}") in sites}
        shared = {name: site for name, site in sites.items() if name not in blocks | self._tables}
        self._shared = _Shared(shared)
        self.centre = {name: _first_value(name, site, start)[None] for name, site in shared.items()}
        for name, block in blocks.items():
            own = start.get(name)
            self.centre[name] = (
                0 * sites[name]["value"] if own is None or own.shape != block.shape else own
            )[None]
        for name, table in self._tables.items():
            # A prior of the user's own may be over a long scale's grades.
            plain = start[name].shape == sites[name]["value"].shape
            self.centre[name] = (start[name] if plain else table.observation.matrices(start[name], 0))[None]  # type: ignore[attr-defined]
        self._sizes = [self._shared.size, sum(block.size for block in data.habits), self.design.size]
        self._sizes += [self.centre[name].numel() for name in self._tables]
        self.size = sum(self._sizes)
        self.shared, self.habits, self.linear = (
            slice(sum(self._sizes[:at]), sum(self._sizes[: at + 1])) for at in range(3)
        )
        self.matrices = slice(self.linear.stop, self.size)
        self._attribute = torch.cat([block.attribute for block in data.linear])
        nobody = [0 * block.attribute + data.tables[0].habits for block in data.linear]
        self._habit = torch.cat(
            [own if b.habit is None else b.habit for b, own in zip(data.linear, nobody, strict=True)]
        )
        nothing = self._attribute.new_zeros(0)
        told = [nothing if block.information is None else block.information for block in data.habits]
        told = [
            own if len(own) else own.new_ones(block.size)
            for own, block in zip(told, data.habits, strict=True)
        ]
        self._told = torch.cat([nothing, *told]).float()
        self.state = {
            "habit information": self._told,
            "habit pull": 0 * self._told,
            "pull": self._told.new_zeros(self.design.size),
        }
        self.adapt(self.centre)

    @torch.no_grad()
    def gaussian(self, sites: Sites) -> LinearGaussian:
        """Of the linear blocks, with the labels' Fisher information at some draws of the sites."""
        design = self.design.at(table_terms(self._model, sites, self.data), slice(1))
        sds = design.stack(with_fixed(sites, self.data))[1].mean(1, True)
        return LinearGaussian(design, self.weights(sites)[:, None], sds)

    def weights(self, sites: Sites) -> Tensor:
        """(N,) what each label tells about its signal."""
        found = []
        for terms, table in zip(table_terms(self._model, sites, self.data), self.data.tables, strict=True):
            size = max(1, _ROWS // table.grades // len(terms["score"]))
            found += [fisher_information(terms, table.rows(rows)).mean(0) for rows in table.in_parts(size)]
        return torch.cat(found)

    @torch.no_grad()
    def adapt(self, sites: Sites) -> None:
        """Suit the map to these draws. Its ``state`` changes in place, so that records of it stay true."""
        weights, data = self.weights(sites), self.data
        state = {"information": self.gaussian(sites).information[:, 0]}
        state |= self._unit_maps(weights.split(list(map(len, data.tables))))
        free, habits = self._shared.free(sites), self._habit_values(sites)
        state["origin"] = (torch.cat([free - habits @ state["shift"], habits], 1) @ state["lead"]).mean(0)
        if "log_acuity" in sites:
            state["acuity"] = (sites["log_acuity"] - sites["log_acuity"] @ state["common"]).mean(0)
        for name, table in self._tables.items():
            kappa = sites[f"concentration{table.suffix}"].median()
            total = kappa + (0.5 + 0.3 * table.workload / sites[name].shape[-1] ** 2) * sites[name].shape[-1]
            state |= {
                f"{name}/kappa": kappa,
                f"{name}/total": total[:, None],
                f"{name}/follow": kappa / total,
            }
        for name, value in state.items():
            self.state.setdefault(name, value.clone()).copy_(value)

    @torch.no_grad()
    def centre_on(self, sites: Sites, slope: Tensor | None = None, curvature: Tensor | None = None) -> None:
        """Put the blocks' origin at one draw of the sites, which stands for their means.

        The density's mean (size,) ``slope`` and ``curvature`` about that point, if known, correct it.
        """
        state, point = self.state, self.locate(sites)[0]
        point = point if slope is None else point + slope
        precision = self._habit_precision(sites, 1).flatten()
        state["habit pull"] += point[self.habits] * precision.sqrt()
        if curvature is not None:
            gained = torch.maximum((curvature[self.habits] - 1) * precision, -0.8 * self._told)
            state["habit pull"] += gained * self._habit_values(sites)[0]
            self._told += gained
        roots, _, gain = self._linear_precision(sites, self._lead(sites)[1])
        state["pull"] += (point[self.linear] * roots / gain)[0]

    def _unit_maps(self, weights: Sequence[Tensor]) -> dict[str, Tensor]:
        """Matrices that act on the logs of the shared sites and the habits.

        ``lead`` gives the log of each attribute's unit, and last their mean. ``follow`` adds that to the sds.
        ``shift`` makes gaps follow the common width and spacing, and a later table's gain the common acuity.
        """
        data, count, attributes = self.data, self._shared.size, self.data.attributes
        places = self._shared.places | split(
            torch.arange(self._sizes[1], device=data.device) + count, {b.name: b.shape for b in data.habits}
        )
        lead = weights[0].new_zeros((count + self._sizes[1], attributes))
        shift, follow = lead.new_zeros((len(lead), count)), lead.new_zeros((attributes + 1, count))

        def common(name: str, table: Table, told: Tensor, column: int = 0) -> Tensor:
            """(P + habits, R) takes the mean of a habit over the annotators, by what their labels tell."""
            mass = told.new_zeros(table.habits).index_add(0, table.habit, told) + 1e-6
            mass = mass.view(-1, attributes if table.per_attribute else 1)
            shares = (mass / mass.sum(0))[..., None] * (
                torch.eye(attributes, device=data.device) if table.per_attribute else 1
            )
            found = torch.zeros_like(lead)
            if name + table.suffix in places:
                own = places[name + table.suffix].view(table.habits, -1)[:, column]
                found[own] = shares.flatten(0, 1).expand(-1, attributes)
            return found

        lead -= common("log_acuity", data.tables[0], weights[0])
        usual = -lead[places.get("log_acuity", slice(0))].mean(1, True)
        for table, told in zip(data.tables, weights, strict=True):
            if (name := f"log_gain{table.suffix}") in places:
                own = places[name].flatten()
                shift[:, own] = -(common("log_acuity", table, told) + lead)[:, : len(own)]
            gaps = [
                name + table.suffix
                for name in ("gap_scale", "gap")
                if name + table.suffix in self._shared.positive
            ]
            for at in range(attributes if gaps else 0):
                shift[:, places[gaps[0]][at].flatten()] = -common("log_width", table, told)[:, at, None]
            if f"spacing{table.suffix}" in places and gaps:
                for at, own in enumerate(places[gaps[0]].T):
                    shift[:, own] -= 2 * common("spacing", table, told, at)
        if "gap" in self._shared.positive:
            told = data.tables[0].observation.told_of_gaps(data.tables[0])  # type: ignore[attr-defined]
            for at in range(attributes):
                lead[places["gap"][at], at] = told[at] / (told[at].sum() + _FEW_LABELS)
                if "gap_scale" in places:
                    lead[places["gap_scale"][at], at] = lead[places["gap"][at], at].sum()
        for site in data.shared:
            if site.in_unit and site.name in self._shared.positive:
                own = places[site.name].flatten()
                follow[
                    torch.arange(len(own), device=data.device) % attributes if site.shape else attributes, own
                ] = 1
        return {
            "lead": torch.cat([lead, lead.mean(1, True)], 1),
            "shift": shift[count:],
            "follow": follow,
            "common": usual,
        }

    def _habit_values(self, sites: Sites) -> Tensor:
        values = [block.flat(sites[block.name]) for block in self.data.habits]
        return torch.cat([sites["score"].new_zeros((len(sites["score"]), 0)), *values], 1)

    def _habit_precision(self, sites: Sites, count: int) -> Tensor:
        return (
            _prior_precision(self.data.habits, sites, count) + self._told if self.data.habits else self._told
        )

    def _relative_acuity(self, sites: Sites) -> Tensor:
        return sites["log_acuity"] - sites["log_acuity"] @ self.state["common"]

    def _lead(self, sites: Sites) -> tuple[Tensor, Tensor]:
        """The shared sites' logs, less what they take from the habits; and (C, R + 1) the units' logs."""
        habits = self._habit_values(sites)
        free = self._shared.free(sites) - habits @ self.state["shift"]
        return free, torch.cat([free, habits], 1) @ self.state["lead"] - self.state["origin"]

    def _linear_precision(self, sites: Sites, lead: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(C, X) the root of the precision, (C, U) how far each score follows its parts, and (C, X) the gain.

        That is how much more sharply the labels see each value than they did when the map was adapted.
        """
        gain = pick((-lead).exp(), self._attribute)
        if "log_acuity" in sites:  # What one annotator alone sees, they tell of as sharply as they see it.
            sharper = (self._relative_acuity(sites) - self.state["acuity"]).exp()
            gain = gain * pick(torch.nn.functional.pad(sharper, (0, 1), value=1), self._habit)
        for block in self.data.linear:
            if (worth := block.worth(sites)) is not None:
                place = self.design.places[block.name]
                gain = torch.cat([gain[:, : place.start], gain[:, place] * worth, gain[:, place.stop :]], 1)
        prior, scores = _prior_precision(self.data.linear, sites, len(lead)), self.design.scores
        precision = torch.addcmul(prior, self.state["information"], gain * gain)
        return precision.sqrt(), prior[:, scores] / precision[:, scores], gain

    def _followed(self, sites: Sites, follows: Tensor) -> Tensor:
        """(C, I, R) the share that each score takes of what its parts expect."""
        parts = [design(block.flat(sites[block.name])) for block, design in self.data.parts]
        expected = self.data.own.shaped(sum(parts[1:], parts[0]))
        # The labels do not fix the scores' common level, so that follows the parts wholly.
        level = expected.mean(1, True)
        return torch.addcmul(level, self.data.own.shaped(follows), expected - level)

    def __call__(self, points: Tensor) -> tuple[Sites, Tensor]:
        """The sites, and what the change of coordinates adds to each (C,) log density, but for a constant."""
        data, state = self.data, self.state
        free, habits, linear, *spheres = points.split_with_sizes(self._sizes, 1)
        # The habits' own spreads follow nothing, so they are known before the unit is.
        root = self._habit_precision(self._shared(free)[0], len(points)).sqrt()
        habits = torch.addcdiv(habits, state["habit pull"], root) / root
        lead = torch.cat([free, habits], 1) @ state["lead"] - state["origin"]
        sites, jacobian = self._shared(free + habits @ state["shift"] + lead @ state["follow"])
        sites |= split(habits, {block.name: block.shape for block in data.habits})
        roots, follows, gain = self._linear_precision(sites, lead)
        linear = torch.addcmul(linear, state["pull"], gain / roots) / roots
        sites |= split(linear, {block.name: block.shape for block in data.linear})
        if data.parts:
            sites[data.own.name] = sites[data.own.name] + self._followed(sites, follows)
        jacobian = jacobian - root.log().sum(-1) - roots.log().sum(-1)
        for name, sphere in zip(self._tables, spheres, strict=True):
            squares = sphere.view(-1, *self.centre[name].shape[1:]).square() + 1e-12
            radius, tilt = squares.sum(-1).sqrt(), self._tilt(name, sites)
            tilted = squares * tilt
            total = tilted.sum(-1)
            sites[name] = tilted / total[..., None]
            # The radius is ours to choose, and is held as firmly as the direction.
            held = 2 * state[f"{name}/total"] * (radius - 1).square()
            rows = squares.shape[-1] * (radius / total).log() - held
            jacobian = (
                jacobian + 0.5 * squares.log().sum((1, 2, 3)) + rows.sum((1, 2)) + tilt.log().sum((1, 2, 3))
            )
        return sites, jacobian

    def _tilt(self, name: str, sites: Sites) -> Tensor:
        """(C, H, G, G) a factor on each diagonal's odds, which follow kappa as far as the labels let them."""
        change = (sites[f"concentration{self._tables[name].suffix}"] / self.state[f"{name}/kappa"]).log()
        diagonal = torch.eye(self.centre[name].shape[-1], device=change.device)
        return 1 + diagonal * torch.expm1(change[:, None] * self.state[f"{name}/follow"])[..., None, None]

    @torch.no_grad()
    def locate(self, sites: Sites, before: Tensor | None = None) -> Tensor:
        """The points of these sites.

        The matrices' rows keep the radii that they had at the points ``before``.
        """
        data, state = self.data, self.state
        free, lead = self._lead(sites)
        root = self._habit_precision(sites, len(free)).sqrt()
        roots, follows, gain = self._linear_precision(sites, lead)
        linear = torch.cat([block.flat(sites[block.name]) for block in data.linear], 1)
        if data.parts:
            linear[:, self.design.scores] -= self._followed(sites, follows).flatten(1)
        parts = [
            free - lead @ state["follow"],
            self._habit_values(sites) * root - state["habit pull"] / root,
            linear * roots - state["pull"] * gain / roots,
        ]
        for at, name in enumerate(self._tables):
            plain = sites[name] / self._tilt(name, sites)
            sphere = (plain / plain.sum(-1, True)).sqrt()
            if before is not None:
                sphere = sphere * before.split(self._sizes, 1)[3 + at].view_as(sphere).norm(
                    dim=-1, keepdim=True
                )
            parts.append(sphere.flatten(1))
        return torch.cat(parts, 1)

    @torch.no_grad()
    def scales(self, sites: Sites) -> tuple[Tensor, Tensor]:
        """(size,) rough posterior sds of the coordinates, and steps that move the sites by about 1."""
        count = len(self.data) / self.data.attributes
        shared = self._told.new_full((self._shared.size,), min(0.3, 3 / count**0.5))
        habits = self._habit_precision(sites, 1).flatten()
        linear = self._linear_precision(sites, self._told.new_zeros((1, self.data.attributes + 1)))[0][
            0
        ].square()
        told = torch.cat([self._told / habits, self.state["information"] / linear]).clamp_max(1)
        rows = [
            (0.5 * self.state[f"{name}/total"].rsqrt())[..., None].expand_as(sites[name][0]).flatten()
            for name in self._tables
        ]
        sds = torch.cat([shared, torch.ones_like(told), *rows])
        steps = [
            0 * shared + 0.4,
            (0.05 * habits).sqrt().clamp_min(1),
            (0.25 * linear * told[len(habits) :]).sqrt().clamp_min(1),
        ]
        return sds, torch.cat([*steps, *(0 * own + 0.15 for own in rows)])

    def paces(self, sites: Sites) -> Tensor:
        """(size,) a habit is a logarithm, so one with a wide prior meets the labels as a steep wall.

        A whole trajectory would only turn an item's habit round, and leave its size as it was.
        """
        paces = self._told.new_ones(self.size)
        most = [
            paces.new_full((own.size,), _ITEM_PACE if own.plate == "items" else 1) for own in self.data.habits
        ]
        steep = _WIDEST * self._habit_precision(sites, 1).flatten().sqrt()
        paces[self.habits] = steep.minimum(torch.cat([paces[:0], *most]))
        return paces

    def positions(self, names: Sequence[str]) -> Tensor:
        """Of these shared sites' coordinates."""
        return torch.cat([self._attribute[:0], *(self._shared.places[name].flatten() for name in names)])

    def valleys(self, sites: Sites) -> Tensor:
        """(E, size) each kind of habit can rise for all at once, and each attribute's scores can grow."""
        root, found = self._habit_precision(sites, 1).flatten().sqrt(), [self._told.new_zeros((0, self.size))]
        places = split(
            torch.arange(len(root), device=root.device), {b.name: b.shape for b in self.data.habits}
        )
        for block in (
            block for block in self.data.habits if block.role in ("gain", "boundary") and block.plate
        ):
            groups = self.data.attributes if self.data.tables[0].per_attribute else 1
            for own in places[block.name].view(len(places[block.name]) // groups, -1).T:
                found.append(root.new_zeros((1, self.size)))
                found[-1][0, self.habits.start + own] = (
                    0.5 * root[own] * block.sd(sites).mean() / len(own) ** 0.5
                )
        return torch.cat(found)

    def linked(self) -> list[Tensor]:
        """Sets of coordinates that depend on each other closely: (n, k) positions, for n sets of k."""
        every = torch.arange(self.size, device=self.data.device)
        blocks = (*self.data.habits, *self.data.linear)
        places = split(
            every[self.habits.start : self.linear.stop], {block.name: block.shape for block in blocks}
        )
        habits = [places[block.name] for block in blocks if block.plate == "annotators"]
        return [every[None, self.shared], *([torch.column_stack(habits)] if len(habits) > 1 else [])]


class _Shared:
    """The shared sites as one unconstrained vector, whatever a model makes them."""

    def __init__(self, sites: Mapping[str, dict]) -> None:
        self._transforms = {name: biject_to(site["fn"].support) for name, site in sites.items()}
        free = {name: self._transforms[name].inv(site["value"]) for name, site in sites.items()}
        self._shapes = {name: value.shape for name, value in free.items()}
        self.positive = {name for name, site in sites.items() if _is_positive(site["fn"].support)}
        self._logs = torch.cat(
            [torch.full_like(own, name in self.positive).flatten() for name, own in free.items()]
        )
        self.size = len(self._logs)
        self.places = split(torch.arange(self.size, device=self._logs.device), self._shapes)

    def __call__(self, free: Tensor) -> tuple[Sites, Tensor]:
        """The sites, and each draw's log Jacobian."""
        logs = free * self._logs
        sites, jacobian = split(logs.exp(), self._shapes), logs.sum(-1)
        for name in (name for name in self._shapes if name not in self.positive):
            part = split(free, self._shapes)[name]
            sites[name] = self._transforms[name](part)
            terms = self._transforms[name].log_abs_det_jacobian(part, sites[name])
            jacobian = jacobian + terms.reshape((*jacobian.shape, -1)).sum(-1)
        return sites, jacobian

    def free(self, sites: Sites) -> Tensor:
        return torch.cat(
            [own.inv(sites[name]).reshape(len(sites[name]), -1) for name, own in self._transforms.items()], 1
        )


def split(flat: Tensor, shapes: Mapping[str, Sequence[int]]) -> Sites:
    parts = flat.split_with_sizes([torch.Size(shape).numel() for shape in shapes.values()], -1)
    return {
        name: part.reshape((*flat.shape[:-1], *shape))
        for (name, shape), part in zip(shapes.items(), parts, strict=True)
    }


def _prior_precision(blocks: Sequence[Block], sites: Sites, count: int) -> Tensor:
    return torch.cat([block.sd(sites).expand(count, -1) for block in blocks], 1) ** -2


def _is_positive(support: constraints.Constraint) -> bool:
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    return support is constraints.positive or support is constraints.nonnegative


def _first_value(name: str, site: dict, start: Mapping[str, Tensor]) -> Tensor:
    """The one given, if the site can take it, and otherwise the prior's median."""
    if (
        name in start
        and start[name].shape == site["value"].shape
        and site["fn"].support.check(start[name]).all()
    ):
        return start[name]
    transform = biject_to(site["fn"].support)
    return transform(transform.inv(site["fn"].sample((200,))).median(0)[0])
