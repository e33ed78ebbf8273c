"""The posterior of a model of classes."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from pyro import poutine, validation_enabled
from torch import Tensor, nn

from bayesgait.classes._classifier import restore_classifier
from bayesgait.classes._consensus import Consensus, Sites, class_prior
from bayesgait.classes._draws import draw_items, draw_prior, named, prior_data
from bayesgait.classes._gold import crowd_error, held_out_gold, pick_for_gold
from bayesgait.classes._model import ClassModel, default_model
from bayesgait.classes._verdicts import VERDICT_DRAWS, agree_only_by_chance, annotator_table, bound_cautions
from bayesgait.classes._votes import Votes
from bayesgait.classes.annotators._crowd import Crowd
from bayesgait.classes.annotators._dependence import Dependence
from bayesgait.classes.annotators._matrices import matrices_in
from bayesgait.classes.annotators._sites import latent_sites
from bayesgait.core._errors import InputError, name_list
from bayesgait.core._ids import Ids, Index, positions, take
from bayesgait.core._labels import Labels
from bayesgait.core._runtime import isolated
from bayesgait.inputs._input_map import section
from bayesgait.runs._posterior import Draws, Posterior, Predictive
from bayesgait.runs._record import Located, Record, Variables, with_saved_weights
from bayesgait.runs._summary import counted

_SURE = 0.8


class ClassPosterior(Posterior):
    def __init__(
        self, record: Record, tensors: dict[str, Tensor], facts: dict[str, Any], model: nn.Module | None
    ):
        """The first L items have labels, or else a gold class. Those with only inputs follow."""
        super().__init__(record)
        if model is not None and not isinstance(model, ClassModel):
            raise InputError("The model of a run of classes is a bayesgait.models.ClassModel.")
        self._tensors = tensors = {name: value.detach().cpu() for name, value in tensors.items()}
        self._facts = facts
        self.model: ClassModel | None = default_model(record.settings.classes)
        if "model" in record.custom:
            self.model = None if model is None else with_saved_weights(model.cpu(), tensors)
            if self.model is not None:
                self.model.settings = record.settings.classes
        self.crowd = Crowd(section(tensors, "crowd."))
        self.classifier = restore_classifier(section(tensors, "classifier."), facts["classifier"])
        beliefs = tensors["expected"], tensors["probabilities"], tensors["true"], section(tensors, "draws.")
        self.consensus = Consensus(*beliefs, outlier=tensors["outlier"] if self.classifier else None)
        self.apparent = torch.cat([tensors["probabilities"], tensors["unlabelled"]])
        """(I, C) P(apparent class), which is all that more labels can tell of. ``probabilities`` are P(y)."""
        self.known = len(tensors["probabilities"])
        self._all_items = (*record.labels.items, *facts["other_items"])
        self.votes = replace(Votes.from_labels(record.labels), items=self.known, gold=tensors.get("gold"))
        self.probabilities = torch.cat([tensors["true"], tensors["unlabelled"] @ self.crowd.truth])

    def classes(self) -> pd.DataFrame:
        return self._table(self.items, np.arange(len(self.items)), self.probabilities)

    def confusion(self) -> pd.DataFrame:
        labels, size = self.labels, len(self.labels.scale)
        rows = np.arange(len(labels.annotators) * size)
        names = pd.DataFrame(
            {"annotator": take(labels.annotators, rows // size), "class": take(labels.scale, rows % size)}
        )
        return pd.concat([names, self._columns(self.crowd.confusion.flatten(0, 1))], axis=1)

    def surprises(self) -> pd.DataFrame:
        labels, votes, crowd = self.labels, self.votes, self.crowd
        chances = crowd.dependence.held_out(votes, crowd.matrices, self.consensus.expected)
        table = {
            "item": take(labels.items, labels.item),
            "annotator": take(labels.annotators, labels.annotator),
            "label": take(labels.scale, labels.answer),
            "surprise": -chances.gather(1, votes.answer[:, None])[:, 0].log().numpy(),
            "wrong": 1 - self.probabilities[votes.item, votes.answer].numpy(),
            "likeliest": take(labels.scale, self.probabilities.argmax(1)[votes.item].numpy()),
        }
        return pd.DataFrame(table)

    @cached_property
    def annotators(self) -> pd.DataFrame:
        return self.annotator_table(self.record.settings.level)

    def annotator_table(self, level: float) -> pd.DataFrame:
        drawn = matrices_in(self._sites(self.thinned(VERDICT_DRAWS)))
        with_inputs = self.classifier is not None
        table = annotator_table(
            self.votes, self.consensus.apparent, self.crowd, drawn, level, with_inputs=with_inputs
        )
        table["favourite"] = take(self.labels.scale, table["favourite"].to_numpy())
        table.insert(0, "annotator", pd.Series(list(self.labels.annotators)))
        table.insert(1, "attribute", "all")
        return table

    def _columns(self, probabilities: Tensor) -> pd.DataFrame:
        return pd.DataFrame(
            probabilities.numpy(), columns=[f"p_{name}" for name in self.labels.scale], copy=True
        )

    def _table(self, items: Ids, at: np.ndarray, probabilities: Tensor) -> pd.DataFrame:
        """``at`` is each item's position in the fit, or -1."""
        at = np.where(at < self.known, at, -1)
        rate = 0.0 if self.classifier is None else self.classifier.rate
        chance, label = (
            part[:, :2].numpy() for part in probabilities.sort(dim=1, descending=True, stable=True)
        )
        table = {
            "item": pd.Series(list(items)),
            "label": take(self.labels.scale, label[:, 0]),
            "outlier": np.append(self._tensors["outlier"].numpy(), rate)[at],
            "labels": np.bincount(self.labels.item, minlength=self.known + 1)[at],
            "chance": chance[:, 0],
            "runner_up": take(self.labels.scale, label[:, 1]),
            "runner_up_chance": chance[:, 1],
        }
        return pd.concat([pd.DataFrame(table), self._columns(probabilities)], axis=1)

    @property
    def items(self) -> Ids:
        return self._all_items

    def points(self, located: Located | None = None) -> Tensor | None:
        """(J, at most 32) the kernel's coordinates of these items, or of ``items``. None without inputs."""
        if located is None:
            return self._tensors.get("sketch")
        if self.classifier is None or located.blocks is None:
            return None
        return self.classifier.sketch(located.blocks)

    def classify(self, located: Located) -> Tensor:
        """(J, C) P(apparent class) from the inputs alone, or the classes' shares where there are none."""
        if self.classifier is not None and located.blocks is not None:
            return self.classifier.predict(located.blocks)
        counts = self.consensus.apparent.sum(0) + 1
        return (counts / counts.sum()).repeat(len(located.items), 1)

    def predict_items(self, located: Located) -> pd.DataFrame:
        at = positions(self.items[: self.known], located.items)
        seen = at >= 0
        probabilities = self.probabilities.numpy()[at]
        if not seen.all():
            apparent = self.classify(located.select(np.flatnonzero(~seen)))
            probabilities[~seen] = (apparent @ self.crowd.truth).numpy()
        table = self._table(located.items, at, torch.from_numpy(probabilities))
        return table.assign(seen=seen, unfamiliar=located.unfamiliar & ~seen)

    def predict_rows(self, questions: pd.DataFrame, new: Located) -> np.ndarray:
        at = torch.from_numpy(positions((*self.items, *new.items), questions["item"]))
        apparent = self.classify(new)
        if "annotator" not in questions:
            return torch.cat([self.probabilities, apparent @ self.crowd.truth])[at].numpy()
        crowd, matrices, dependence = self.crowd, self.crowd.matrices, self.crowd.dependence
        perceived = torch.cat([self.apparent, apparent]) @ dependence.perception()
        joint = dependence.joint(self.votes, matrices, self.consensus.expected) + 1e-100
        levels = joint / joint.sum(1, keepdim=True)
        perceived[: self.known] = dependence.perceived(levels * self.consensus.apparent[:, None])
        who = torch.from_numpy(positions(self.labels.annotators, questions["annotator"]))
        typical = matrices.mean(torch.ones_like(crowd.accuracy) / len(crowd.accuracy))
        answers = torch.where(who[:, None] < 0, perceived[at] @ typical, matrices.answers(who, perceived[at]))
        return (answers / answers.sum(1, keepdim=True)).numpy()

    def items_for_gold(self, count: int, among: Ids | None = None, seed: int = 0) -> Index:
        """Positions of at most ``count`` labelled items without gold, for an expert to classify."""
        known = self.items[: self.known]
        allowed = np.ones(self.known, dtype=bool) if among is None else positions(among, known) >= 0
        allowed[self.votes.known[0].numpy()] = False
        return pick_for_gold(self.consensus.true, allowed, count, np.random.default_rng(seed))

    @cached_property
    def gold_predictions(self) -> pd.DataFrame | None:
        """``item, gold, label, chance, right``: each gold item as if it had none, for a calibration plot.

        ``label`` is the likeliest class and ``chance`` its probability. None if no gold item has anything
        else to go by, or if SVI fitted a classifier and the annotators at once.
        """
        at = self.votes.known[0]
        at = at if self.classifier else at[at < len(self.labels.items)]
        if self.votes.gold is None or not len(at) or "weights" in self.consensus.draws:
            return None
        chances = held_out_gold(self.votes, at, self.consensus, self.record.settings.classes)
        (chance, label), gold, scale = chances.max(1), self.votes.gold[at], self.labels.scale
        columns = {"item": take(self.items, at.numpy()), "gold": take(scale, gold.numpy())}
        columns |= {
            "label": take(scale, label.numpy()),
            "chance": chance.numpy(),
            "right": (label == gold).numpy(),
        }
        return pd.DataFrame(columns)

    def best_examples(self, count: int) -> pd.DataFrame:
        """``class, item, chance, labels``: up to ``count`` of each class's items, the clearest first."""
        # Log odds, because the clearest items' probabilities all round to the same.
        joint = self.consensus.apparent.log().clamp(min=-1e6).topk(2, dim=1)
        place = self.probabilities[: self.known].argmax(1)
        table = self.classes()[: self.known].rename(columns={"label": "class"})
        table = table.assign(place=place.numpy(), lead=joint.values.diff()[:, 0].numpy())
        table = table[(joint.indices[:, 0] == place).numpy()].sort_values(["place", "lead"], kind="stable")
        best = table.groupby("place").head(count).reset_index(drop=True)
        return best[["class", "item", "chance", "labels"]]

    @property
    def draw_count(self) -> int:
        return len(self.consensus.draws["accuracy"])

    @cached_property
    def draws(self) -> Sites:
        """(S, ...) by site. The items' own and the GP's come from the seed and take no room on disk."""
        with isolated(self.record.settings.seed):
            draws = draw_items(self.votes, self.record.settings.classes, self.consensus)
            if self.classifier is not None:
                draws |= self.classifier.draw(self.draw_count)
        return draws | self.consensus.draws

    def _sites(self, draws: Draws) -> Sites:
        return {name: value[draws] for name, value in self.consensus.draws.items()}

    def label_probabilities(self, rows: Labels, draws: Draws) -> Tensor:
        item, annotator = (torch.tensor(column, device="cpu") for column in (rows.item, rows.annotator))
        sites, apparent = self._sites(draws), self.draws.get("apparent_class", self.draws["class"])[draws]
        dependence = Dependence.among(sites, self.votes.classes)
        level = 0 * apparent if dependence.independent else self.draws["difficulty_level"][draws]
        perceived = dependence.perceived(dependence.certain(apparent, level))
        return matrices_in(sites).answers(annotator, perceived[:, item])

    def held_out_probabilities(self, draws: Draws, answers: Tensor | None = None) -> Tensor:
        """(S, N, K) each training label's distribution given its item's other labels, the class summed out.

        This is the pointwise likelihood for leave-one-out: given a sampled class, a label that alone
        settles its item would seem to predict itself. ``answers`` (N,) stand in for the real ones.
        """
        votes = self.votes if answers is None else replace(self.votes, answer=answers)
        sites = self._sites(draws)
        expected = class_prior(sites, self.consensus.expected)
        return Dependence.among(sites, votes.classes).held_out(votes, matrices_in(sites), expected)

    def variables(self) -> Variables:
        return named({name: value for name, value in self.draws.items() if not name.endswith("_odds")})

    def prior(self, count: int) -> tuple[Variables, Predictive]:
        if (model := self.model) is None:
            raise InputError(
                "The prior of this run is a custom model's. Pass it: bayesgait.load(path, model=...)."
            )
        data = prior_data(self.votes, self.classifier.kernel if self.classifier else None, self.points())
        fixed = {name: self.draws[name][0].double() for name in self._facts.get("conditioned", ())}
        return draw_prior(poutine.condition(model.sample_items, fixed), data, count)

    def log_priors(self) -> dict[str, Tensor]:
        """Of the sites that the whole crowd shares. There are none if the priors of the fit are not known."""
        if self.model is None or "other_priors" in self._tensors:
            return {}
        data = prior_data(self.votes, self.classifier.kernel if self.classifier else None, self.points())
        with isolated(0):
            sites = latent_sites(self.model.sample_parameters, data).items()
        free = self.draws.keys() - {"weights", *self._facts.get("conditioned", ())}
        shared = {name: site["fn"] for name, site in sites if name in free and not site["cond_indep_stack"]}
        with validation_enabled(False):
            return {name: prior.log_prob(self.draws[name].double()) for name, prior in shared.items()}

    def described_priors(self) -> dict[str, str]:
        settings = self.record.settings.classes.model_dump(exclude_defaults=True)
        return {
            name: str(value) for name, value in settings.items() if name.endswith(("_prior", "_sd", "skill"))
        }

    def coordinates(self) -> dict[str, Sequence[Hashable]]:
        scale = self.labels.scale
        items = self.items[: self.known]
        return {"item": items, "annotator": self.labels.annotators, "true_class": scale, "answer": scale}

    def tables(self) -> dict[str, pd.DataFrame]:
        tables = {"classes.csv": self.classes(), "annotators.csv": self.annotators}
        tables["surprises.csv"] = self.surprises()
        # Matrices that are too large to build for the fit are too large for a file.
        return tables | ({"confusion.csv": self.confusion()} if "confusion" in self.consensus.draws else {})

    @cached_property
    def cautions(self) -> list[str]:
        cautions = []
        if self.record.settings.classes.annotators == "paper":
            cautions += bound_cautions(self.votes, self.crowd.accuracy, self.labels.annotators)
        if self.classifier is None and self.votes.gold is None and agree_only_by_chance(self.votes):
            cautions.append(
                "The annotators agree no more than they would by chance, so the classes and their "
                "probabilities may mean nothing. Check the table, or give some known classes as --gold."
            )
        return cautions

    def findings(self) -> list[str]:
        table = self.classes()[: self.known]
        sizes = table["label"].value_counts()
        shown = ", ".join(f"'{name}' ({size:,})" for name, size in sizes[:12].items())
        doubtful = int((table["chance"] < _SURE).sum())
        lines = [
            f"Classes: {shown}{', ...' if len(sizes) > 12 else ''}.",
            f"In doubt (no class reaches {_SURE:.0%}): {counted(doubtful, 'item')}.",
        ]
        if not self.crowd.dependence.independent:
            if self.classifier is None and self.votes.gold is None and len(self.labels) == self.known:
                lines.append("No item has a second label, so these probabilities are the prior's accuracy.")
            lines += crowd_error(self.votes, self.consensus, self.record.settings.level)
        elif self.votes.lone:
            lines.append("Assumed, since nothing checks them: the one annotator's labels are all right.")
        if self.classifier is not None:
            kernel = self.classifier.kernel
            outliers = table[table["outlier"] > 0.5].sort_values("outlier", ascending=False)["item"]
            likely = (
                f"likely outliers: {name_list(outliers)}" if len(outliers) else "no item is a likely outlier"
            )
            lengths = ", ".join(
                f"{_BLOCKS.get(name, name)} (length {length:.2g})" for name, length in kernel.lengths.items()
            )
            described = (
                "the given similarities" if "similarity" in kernel.lengths else f"{kernel.name} on {lengths}"
            )
            lines += [
                f"Outlier rate {self.classifier.rate:.1%}; {likely}.",
                f"Kernel: {described}; white noise {kernel.noise:.2g}.",
            ]
        if unlabelled := len(self.items) - self.known:
            lines.append(f"Classified from inputs alone: {counted(unlabelled, 'item')}.")
        return lines

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        return self._tensors, self._facts

    @classmethod
    def restore(
        cls, record: Record, tensors: dict[str, Tensor], facts: dict[str, Any], model: nn.Module | None
    ) -> Self:
        return cls(record, tensors, facts, model)


_BLOCKS = {"raw": "the columns as given", "standard": "standardised columns"}
