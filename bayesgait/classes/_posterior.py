"""The posterior of a model of classes."""

from collections.abc import Hashable, Sequence
from dataclasses import fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from bayesgait.classes._classifier import Classifier, restore_classifier
from bayesgait.classes._consensus import Consensus
from bayesgait.classes._crowd import Crowd
from bayesgait.classes._draws import (
    DIMENSIONS,
    draw_annotators,
    draw_frequencies,
    draw_items,
    draw_prior,
)
from bayesgait.classes._model import ClassModel
from bayesgait.classes._svi import default_model
from bayesgait.classes._verdicts import annotator_table
from bayesgait.classes._votes import Votes
from bayesgait.core._errors import InputError, name_list
from bayesgait.core._ids import Ids, positions, take
from bayesgait.core._labels import Labels
from bayesgait.core._runtime import draw_count, isolated
from bayesgait.inputs._input_map import prefixed, section
from bayesgait.runs._posterior import Draws, Posterior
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
            self.model = None if model is None else model.cpu()
            if self.model is not None:
                self.model.settings = record.settings.classes
        crowd: dict[str, Any] = {field.name: tensors.get(f"crowd.{field.name}") for field in fields(Crowd)}
        self.crowd = Crowd(**crowd)
        self.consensus = Consensus(
            tensors["expected"], tensors["probabilities"], tensors["outlier"], self.crowd
        )
        self.probabilities = torch.cat([tensors["probabilities"], tensors["unlabelled"]])
        self.known = len(tensors["probabilities"])
        self._all_items = (*record.labels.items, *facts["other_items"])
        self.votes = replace(Votes.from_labels(record.labels), items=self.known, gold=tensors.get("gold"))
        self.classifier: Classifier | None = None
        if facts["classifier"] is not None:
            self.classifier = restore_classifier(section(tensors, "classifier."), facts["classifier"])

    def classes(self) -> pd.DataFrame:
        return self._table(self.items, np.arange(len(self.items)), self.probabilities)

    def confusion(self) -> pd.DataFrame:
        labels, size = self.labels, len(self.labels.scale)
        rows = np.arange(len(labels.annotators) * size)
        names = pd.DataFrame(
            {"annotator": take(labels.annotators, rows // size), "class": take(labels.scale, rows % size)}
        )
        return pd.concat([names, self._columns(self.crowd.confusion.flatten(0, 1))], axis=1)

    @cached_property
    def annotators(self) -> pd.DataFrame:
        with_inputs = self.classifier is not None
        table = annotator_table(self.votes, self.consensus, self.draws["confusion"], with_inputs=with_inputs)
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
        table = {
            "item": pd.Series(list(items)),
            "label": take(self.labels.scale, probabilities.argmax(1).numpy()),
            "outlier": np.append(self.consensus.outlier.numpy(), rate)[at],
            "labels": np.bincount(self.labels.item, minlength=self.known + 1)[at],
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
        """(J, C) from the inputs alone, or the classes' shares where there are none."""
        if self.classifier is not None and located.blocks is not None:
            return self.classifier.predict(located.blocks)
        counts = self.consensus.probabilities.sum(0) + 1
        return (counts / counts.sum()).repeat(len(located.items), 1)

    def predict_items(self, located: Located) -> pd.DataFrame:
        at = positions(self.items[: self.known], located.items)
        seen = at >= 0
        probabilities = self.probabilities.numpy()[at]
        if not seen.all():
            new = torch.from_numpy(~seen)
            blocks = located.blocks and {name: block[new] for name, block in located.blocks.items()}
            items = tuple(item for item, known in zip(located.items, seen, strict=True) if not known)
            probabilities[~seen] = self.classify(Located(items, blocks, located.unfamiliar[~seen])).numpy()
        table = self._table(located.items, at, torch.from_numpy(probabilities))
        return table.assign(seen=seen, unfamiliar=located.unfamiliar & ~seen)

    def predict_rows(self, questions: pd.DataFrame, new: Located) -> np.ndarray:
        everything = torch.cat([self.probabilities, self.classify(new)]).numpy()
        classes = everything[positions((*self.items, *new.items), questions["item"])]
        if "annotator" not in questions:
            return classes
        matrices = self.crowd.confusion.numpy()
        matrices = np.concatenate([matrices, matrices.mean(0, keepdims=True)])
        who = positions(self.labels.annotators, questions["annotator"])
        answers = np.zeros_like(classes)
        for true, chance in enumerate(classes.T):
            answers += chance[:, None] * matrices[who, true]
        return answers / answers.sum(1, keepdims=True)

    @property
    def draw_count(self) -> int:
        stored = section(self._tensors, "draws.")
        if "confusion" in stored:
            return len(stored["confusion"])
        size = (
            2 * self.known + self.crowd.confusion.numel() + (self.classifier.size if self.classifier else 0)
        )
        return draw_count(self.record.settings.draws, size)

    @cached_property
    def draws(self) -> dict[str, Tensor]:
        """(S, ...) by site. Those in closed form come from the seed, and take no room in the weights."""
        count, classifier = self.draw_count, self.classifier
        stored = section(self._tensors, "draws.")
        with isolated(self.record.settings.seed):
            draws = draw_items(self.consensus, count, with_outliers=classifier is not None)
            if "confusion" in stored:
                return draws | stored
            draws |= draw_annotators(
                self.votes, self.consensus, self.record.settings.classes.annotators, draws["class"]
            )
            if classifier is None:
                return draws | {"frequencies": draw_frequencies(draws["class"], self.votes.classes)}
            cycle = torch.arange(count, device="cpu")
            return (
                draws
                | classifier.draw(count)
                | {name: value[cycle % len(value)] for name, value in stored.items()}
            )

    def label_probabilities(self, rows: Labels, draws: Draws) -> Tensor:
        confusion = self.draws["confusion"][draws]
        true = self.draws["class"][draws][:, torch.tensor(rows.item, device="cpu")]
        cell = torch.tensor(rows.annotator, device="cpu") * confusion.shape[-1] + true
        return confusion.flatten(1, 2).take_along_dim(cell[..., None], dim=1)

    def held_out_probabilities(self, draws: Draws, answers: Tensor | None = None) -> Tensor:
        """(S, N, K) each training label's distribution given its item's other labels, the class summed out.

        This is the pointwise likelihood for leave-one-out: given a sampled class, a label that alone
        settles its item would seem to predict itself. ``answers`` (N,) stand in for the real ones.
        """
        votes, confusion = self.votes, self.draws["confusion"][draws]
        own = confusion.mT[:, votes.annotator, votes.answer if answers is None else answers].log()
        others = ((self.consensus.expected.log().float() + votes.pool(own))[:, votes.item] - own).softmax(-1)
        chances = torch.zeros_like(others)
        for true in range(votes.classes):
            chances += others[..., true, None] * confusion[:, votes.annotator, true]
        return chances

    def variables(self) -> Variables:
        return _named(self.draws)

    def prior_variables(self, count: int) -> Variables:
        if self.model is None:
            raise InputError(
                "The prior of this run is a custom model's. Pass it: bayesgait.load(path, model=...)."
            )
        return _named(draw_prior(self.model, self.votes, count, with_inputs=self.classifier is not None))

    def coordinates(self) -> dict[str, Sequence[Hashable]]:
        scale = self.labels.scale
        items = self.items[: self.known]
        return {"item": items, "annotator": self.labels.annotators, "true_class": scale, "answer": scale}

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"classes.csv": self.classes(), "annotators.csv": self.annotators}

    def findings(self) -> list[str]:
        table = self.classes()[: self.known]
        sizes = table["label"].value_counts()
        shown = ", ".join(f"{name} {size:,}" for name, size in sizes[:12].items())
        best = self.consensus.probabilities.amax(1).numpy()
        lines = [
            f"Classes: {shown}{', ...' if len(sizes) > 12 else ''}.",
            f"In doubt (no class reaches {_SURE:.0%}): {counted(int((best < _SURE).sum()), 'item')}.",
        ]
        if self.classifier is not None:
            kernel = self.classifier.kernel
            outliers = table[table["outlier"] > 0.5].sort_values("outlier", ascending=False)["item"]
            named = (
                f"likely outliers: {name_list(outliers)}" if len(outliers) else "no item is a likely outlier"
            )
            lengths = ", ".join(
                f"{_BLOCKS.get(name, name)} (length {length:.2g})" for name, length in kernel.lengths.items()
            )
            described = (
                "the given similarities" if "similarity" in kernel.lengths else f"{kernel.name} on {lengths}"
            )
            lines += [
                f"Outlier rate {self.classifier.rate:.1%}; {named}.",
                f"Kernel: {described}; white noise {kernel.noise:.2g}.",
            ]
        if unlabelled := len(self.items) - self.known:
            lines.append(f"Classified from inputs alone: {counted(unlabelled, 'item')}.")
        return lines

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        own = {} if self.model is None else prefixed(self.model.state_dict(), "model.")
        return self._tensors | own, self._facts

    @classmethod
    def restore(
        cls, record: Record, tensors: dict[str, Tensor], facts: dict[str, Any], model: nn.Module | None
    ) -> Self:
        fit = cls(record, tensors, facts, model)
        if fit.model is not None:
            with_saved_weights(fit.model, tensors)
        return fit


_BLOCKS = {"raw": "the columns as given", "standard": "standardised columns"}


def _named(draws: dict[str, Tensor]) -> Variables:
    named = {}
    for name, value in draws.items():
        dimensions = DIMENSIONS.get(name, ())
        if len(dimensions) != value.ndim - 1:
            dimensions = tuple(f"{name}_dim_{axis}" for axis in range(value.ndim - 1))
        named[name] = (dimensions, value)
    return named
