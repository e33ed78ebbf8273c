"""The generative model of ratings, comparisons and rankings."""

import math
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor, nn

from bayesgait.core._errors import InputError, name_list
from bayesgait.core._labels import Labels
from bayesgait.core._settings import read_settings
from bayesgait.core._settings._priors import parse_prior
from bayesgait.engines._gaussians import Gaussians
from bayesgait.scores.model._blocks import Block, Fixed, Shared, Sites
from bayesgait.scores.model._camps import camps_of
from bayesgait.scores.model._data import OF_A_TABLE, ScoreData, Table
from bayesgait.scores.model._likelihood import Answers
from bayesgait.scores.model._observation import Terms
from bayesgait.scores.model._prepare import prepare, with_gain
from bayesgait.scores.model._tastes import taste_size
from bayesgait.scores.model._terms import Term
from bayesgait.scores.model._transitions import TransitionPrior
from bayesgait.scores.study._study import Study

_RESERVED = {
    *OF_A_TABLE,
    *(
        "label",
        "score",
        "score_scale",
        "ambiguity",
        "acuity",
        "width",
        "boundaries",
        "residual",
        "subject_score",
    ),
    *("taste", "taste_scale", "taste_size", "taste_spread", "log_taste", "log_arm_size", "outside", "cohort"),
    *("coefficient", "shift_coefficient", "effect", "process", "amplitude"),
    *("camp", "camp_side", "camp_view", "camp_scale", "camp_share"),
}


class ScoreModel(nn.Module):
    """Scores from ratings, comparisons or rankings by annotators with habits of their own.

    Call it on ``model.prepare(labels)``. For a prior that ``priors`` cannot give, override :meth:`prior`.

    =====================  ===========  =====================================================
    Site                   Shape        Meaning
    =====================  ===========  =====================================================
    ``score``              (I, R)       absolute scores
    ``score_scale``        (R,)         sd of an item's own part of its score
    ``coefficient``        (P, R)       the formula's effects, on orthonormal columns
    ``by_*``, ``sd_*``     (J, R)       a group term's values, such as ``by_subject``; their sd
    ``process``            (M, R)       weights of the GP's basis, whose sd is its ``amplitude``
    ``log_ambiguity``      (I, R)       log of the sd with which an item is perceived
    ``gap``                (R, G)       distances between neighbouring boundaries
    ``gap_scale``          (R,)         a common factor on the gaps of a scale of over 11 grades
    ``location``           (R,)         the boundaries' mean (ratings only)
    ``log_acuity``         (H,)         log of an annotator's gain
    ``log_width``          (H,)         log of the stretch of an annotator's boundaries
    ``spacing``            (H, G)       how far each of an annotator's gaps departs from the usual
    ``offset``             (H,)         lean towards the first item, or towards high ratings
    ``log_taste``          (H,)         how far an annotator's tastes exceed the usual size
    ``*_spread``           ()           sd of each of those six; (G,) for the spacing
    ``taste``              (C,)         what an annotator sees in an item, beyond its score
    ``taste_scale``        (R,)         the usual sd of tastes
    ``camp_*``                          if the panel has camps: see ``models/scores.md``
    ``concentration``      ()           kappa
    ``transition``         (H, K, K)    row y: the answers given when grade y is perceived
    ``label``              (N,)         each answer's position on the scale
    =====================  ===========  =====================================================

    Parameters
    ----------
    terms
        Your own :class:`Term` objects, such as a covariate's coefficient.
    **options
        The keys of a recipe's ``[scores]`` table. A term that is switched off has no site.
    """

    def __init__(self, *, terms: Iterable[Term] = (), **options: Any) -> None:
        super().__init__()
        self.settings = read_settings({"scores": options}).scores
        self.terms = tuple(terms)
        taken = set(_RESERVED)
        for term in self.terms:
            if not isinstance(term, Term):
                raise InputError(f"Each of a model's terms is a bayesgait.models.Term, not {term!r}.")
            if clash := taken & (names := {term.name, f"{term.name.removeprefix('log_')}_spread"}):
                raise InputError(f"The model already has a site {name_list(sorted(clash))}: rename the term.")
            taken |= names

    def __call__(self, data: ScoreData) -> Tensor:
        with pyro.condition(data=dict(data.fixed)) if data.fixed else nullcontext():
            return super().__call__(data)

    def prepare(self, labels: Labels | Study, *, device: torch.device | str = "cpu") -> ScoreData:
        """The model's argument, for these labels."""
        study = labels if isinstance(labels, Study) else Study((labels,))
        with torch.device("cpu"):
            return prepare(study, self.settings, self.terms).to(device)

    def forward(self, data: ScoreData) -> Tensor:
        drawn = _Drawn(self, data)
        for site in data.shared:
            drawn.sample(site)
        for habit in data.habits:
            drawn.sample(habit)

        # What an item is: score_i = x_i b + subject(i) + visit(i) + f(inputs_i) + e_i.
        parts = [design(block.flat(drawn.sample(block))) for block, design in data.parts]
        drawn.sample_scores(data.own.shaped(sum(parts[1:], parts[0])) if parts else None)

        # What an annotator sees: signal_n = sum_i w_ni (score_i + taste_ai + context_ci) + z_n c.
        for block in data.seen:
            drawn.sample(block)

        # What they answer: answer_n ~ observation(habits_a, signal_n).
        answers = []
        for table in data.tables:
            drawn.sample_transitions(table)
            terms = self.derive(table.view(drawn.plain), table)
            with drawn.plate(f"labels{table.suffix}", len(table)), pyro.poutine.scale(scale=table.weight):
                answers.append(pyro.sample(f"label{table.suffix}", Answers(terms, table), obs=table.answer))
        return answers[0]

    def prior(self, site: str, data: ScoreData, above: Mapping[str, Tensor]) -> dist.Distribution:
        """The prior of one value at ``site``, given the sites sampled so far. It is expanded as needed.

        That of ``score`` is the prior of an item's own part. The model adds the other blocks to it.
        """
        for shared in data.shared:
            if site == shared.name and site in self.settings.priors:
                family, numbers = parse_prior(self.settings.priors[site])
                return getattr(dist, family)(*(torch.full((), own, device=data.device) for own in numbers))
            if site == shared.name:
                usual = Gaussians(math.log(shared.median), shared.log_sd, data.device, positive=True)
                return usual if shared.prior is None else shared.prior
        for table in data.tables:
            if site == f"transition{table.suffix}":
                kappa = above[f"concentration{table.suffix}"]
                return TransitionPrior(kappa, table.observation.levels, self.settings.careless, table.trusted)
        block = next(block for block in (*data.habits, *data.linear) if site == block.name)
        if not isinstance(block.spread, Shared) and not isinstance(block, Fixed):
            return Gaussians(0, block.spread, data.device)
        sd = block.shaped(block.sd(getattr(above, "plain", above)))
        return Gaussians(
            0, sd[data.subset] if block is data.own and data.subset is not None else sd, data.device
        )

    def derive(self, sites: Mapping[str, Tensor], data: Table) -> Terms:
        """One table's terms of the likelihood, from the sites, which may have leading dimensions of draws.

        Returns ``score`` and ``ambiguity`` (..., I, R); ``boundaries`` (..., R, K - 1); ``acuity``, ``width``
        and ``offset`` (..., H); any ``spacing`` (..., H, G) and ``transition`` (..., H, K, K); and with
        tastes, ``taste`` (..., C), ``taste_scale`` (..., R) and ``taste_size`` (..., H). The score is as this
        table sees it, measured from the middle of its scale. Other blocks, such as your own terms, keep their
        names.
        """
        score = sites["score"] + sites["kind"] if "kind" in sites else sites["score"]
        terms = {"score": score - sites["location"][..., None, :] if "location" in sites else score}
        logs = sites.get("log_ambiguity")
        terms["ambiguity"] = torch.ones_like(score) if logs is None else (logs - logs.mean(-2, True)).exp()
        if data.own is not None:  # The own part and the noise add up to the unit.
            noise = (1 - sites["score_scale"].square()).clamp_min(1e-3).sqrt()[..., None, :]
            size = 1 if data.own.strata is None else data.own.shaped(data.own.relative_sd(sites))
            terms["ambiguity"] = terms["ambiguity"] * noise * size
        nothing = score.new_zeros((*score.shape[:-2], data.habits))
        logs = sites.get("log_acuity", nothing)
        terms["acuity"] = (with_gain(logs, sites["log_gain"], data) if "log_gain" in sites else logs).exp()
        terms["width"] = sites.get("log_width", nothing).exp()
        terms["offset"] = sites.get("offset", nothing)
        if "spacing" in sites:
            terms["spacing"] = sites["spacing"]
        if "transition" in sites:
            terms["transition"] = in_use(sites["transition"], data)
        if "log_taste" in sites:
            terms["taste_size"] = taste_size(sites)
        if "camp_side" in sites:
            terms["camp"] = camps_of(sites, data)
        for block, _ in data.loads:
            names = [block.name] * (not block.folded)
            names += (
                [block.spread.name]
                if isinstance(block.spread, Shared) and block.name != f"offset{data.suffix}"
                else []
            )
            terms |= {
                name: sites[name if name in sites else name.removesuffix(data.suffix)] for name in names
            }
        return terms | data.observation.derive(sites)


class _Drawn(Sites):
    """The sites sampled so far, as Pyro shapes them. ``plain`` has them with any draws as one dimension."""

    def __init__(self, model: ScoreModel, data: ScoreData) -> None:
        super().__init__()
        self._model, self._data = model, data
        self._plates: dict[str, Any] = {}
        self.plain: Sites = {}

    def plate(self, name: str | None, size: int) -> AbstractContextManager[Any]:
        if name is not None and name not in self._plates:
            self._plates[name] = pyro.plate(name, size, dim=-1, device=self._data.device)
        return nullcontext() if name is None else self._plates[name]

    def sample(self, site: Shared | Block, centre: Tensor | None = None) -> Tensor:
        plate = site.plate if isinstance(site, Block) else None
        prior = prior_on_device(self._model, site.name, self._data, self)
        if centre is not None:
            prior = _moved_by(prior, centre)
        whole = site.shape[plate is not None :]
        if own := whole[: len(whole) - len(prior.event_shape)]:
            prior = prior.expand(np.broadcast_shapes(prior.batch_shape, own)).to_event(len(own))
        with self.plate(plate, site.shape[0] if plate else 0):
            self[site.name] = value = pyro.sample(site.name, prior)
        # Pyro's vectorised draws give a site outside the plates an idle dimension where theirs would be.
        idle = plate is None and value.dim() > len(whole)
        self.plain[site.name] = value.reshape(-1, *whole) if idle else value
        return self.plain[site.name]

    def sample_scores(self, expected: Tensor | None) -> None:
        own, subset = self._data.own, self._data.subset
        if subset is None:
            self.sample(own, expected)
            return
        batch = replace(own, shape=(len(subset), own.shape[1]), plate="batch")
        self.plate("batch", len(subset))  # Made here, so that only the scores are weighted.
        with pyro.poutine.scale(scale=self._data.subset_weight):
            some = self.sample(batch, None if expected is None else expected[subset])
        self.plain["score"] = some.new_zeros(own.shape).index_copy(0, subset, some)

    def sample_transitions(self, table: Table) -> None:
        if f"concentration{table.suffix}" in self:
            name = f"transition{table.suffix}"
            with self.plate("annotators", table.habits):
                value = pyro.sample(name, prior_on_device(self._model, name, self._data, self))
            self[name] = self.plain[name] = value


def _moved_by(prior: dist.Distribution, centre: Tensor) -> dist.Distribution:
    if isinstance(prior, Gaussians):
        return Gaussians(centre, prior.scale, prior.device)
    return dist.TransformedDistribution(
        prior.expand(centre.shape), dist.transforms.AffineTransform(centre, 1.0)
    )


def in_use(transition: Tensor, table: Table) -> Tensor:
    """Where the winner is always listed on one side, a matrix and its mirror image count alike."""
    return transition if table.sided else (transition + transition.flip(-2, -1)) / 2


def prior_on_device(
    model: ScoreModel, site: str, data: ScoreData, above: Mapping[str, Tensor]
) -> dist.Distribution:
    """A subclass may give its distributions plain numbers, which must land on the data's device."""
    if type(model).prior is ScoreModel.prior:  # Only to save time.
        return model.prior(site, data, above)
    with data.device:
        return model.prior(site, data, above)


def table_terms(model: ScoreModel, sites: Mapping[str, Tensor], data: ScoreData) -> list[Terms]:
    """Each table's terms, from draws of the sites."""
    sites = with_fixed(sites, data)
    return [model.derive(table.view(sites), table) for table in data.tables]


def with_fixed(sites: Mapping[str, Tensor], data: ScoreData) -> Sites:
    """Draws of the sites, with the values that the user conditioned on in their places."""
    return dict(sites) | {
        name: value.to(sites[name].device).expand_as(sites[name]) for name, value in data.fixed.items()
    }


def conditioned(model: ScoreModel, data: ScoreData, values: Sites, *, again: bool = False) -> ScoreData:
    """With these sites fixed. A study that is fitted ``again`` may have lost some, with their blocks."""
    if not values:
        return data
    sites, fixed = latent_sites(model, data), {}
    for name, value in values.items():
        if name not in sites and again:
            continue
        if name not in sites:
            raise InputError(f"The model has no site {name!r} to fix. It has {name_list(sites, 20)}.")
        like = sites[name]["value"]
        try:
            fixed[name] = torch.as_tensor(value).to(like).expand_as(like)
        except RuntimeError:
            raise InputError(f"The site {name!r} has the shape {tuple(like.shape)}.") from None
        if not sites[name]["fn"].support.check(fixed[name]).all():
            raise InputError(f"The site {name!r} cannot take the value that it was fixed at.")
    return replace(data, fixed=fixed)


def latent_sites(model: nn.Module, data: ScoreData) -> dict[str, dict]:
    """Pyro's record of each unobserved site, in one draw from the prior."""
    one = replace(data.changed(lambda table: table.rows(slice(0, 1))), fixed={})
    sites = pyro.poutine.util.prune_subsample_sites(pyro.poutine.trace(model).get_trace(one)).nodes
    return {
        name: site for name, site in sites.items() if site["type"] == "sample" and not site["is_observed"]
    }
