"""The class model's speed beside its peers, and its growth with the data. `speed.py` runs these."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from _measure import in_fresh_process, peak_gb, timed, within
from classes import majority, read, score

import bayesgait as bg
from bayesgait.simulate import simulate_classes

# The peers are told which scaling each data set's documentation advises; bayesgait has to find out.
STANDARDISE = {"music": True, "labelme": False}
PATIENCE = 30
"""Seconds after which an aggregator is stopped. Its time is then a lower bound."""


def warm_up(device):
    """Load everything that a fit imports on first use."""
    made = simulate_classes(items=12, new_items=2, classes=2)
    bg.fit(made.labels, features=made.features, device=device)


def as_table(items, classes, probabilities):
    table = pd.DataFrame(probabilities, columns=[f"p_{name}" for name in classes])
    return table.assign(item=list(items), label=np.asarray(classes)[probabilities.argmax(1)])


def dirichlet_gp(known, answers, new, steps=50):
    """GPyTorch's Dirichlet GP classifier, as in its tutorial. Returns the new items' probabilities."""
    import gpytorch

    known, new = torch.tensor(known).float(), torch.tensor(new).float()
    likelihood = gpytorch.likelihoods.DirichletClassificationLikelihood(
        torch.tensor(answers), learn_additional_noise=True
    )
    batch = torch.Size([likelihood.num_classes])

    class Process(gpytorch.models.ExactGP):
        def __init__(self):
            super().__init__(known, likelihood.transformed_targets, likelihood)
            self.centre = gpytorch.means.ConstantMean(batch_shape=batch)
            self.kernel = gpytorch.kernels.ScaleKernel(
                gpytorch.kernels.RBFKernel(batch_shape=batch), batch_shape=batch
            )

        def forward(self, points):
            return gpytorch.distributions.MultivariateNormal(self.centre(points), self.kernel(points))

    model = Process()
    optimiser = torch.optim.Adam(model.parameters(), lr=0.1)
    evidence = gpytorch.mlls.ExactMarginalLogLikelihood(likelihood, model)
    for _ in range(steps):
        optimiser.zero_grad()
        (-evidence(model(known), likelihood.transformed_targets).sum()).backward()
        optimiser.step()
    with torch.no_grad(), gpytorch.settings.fast_pred_var():
        scores = model.eval()(new)
        return (
            (scores.mean + scores.stddev * torch.randn(256, *scores.mean.shape)).softmax(1).mean(0).T.numpy()
        )


def gp_peers(data, name, device="cpu", items=None):
    """EP/GEM with kernel learning, beside two GP classifiers on the majority vote. Each also predicts."""
    import gpytorch  # noqa: F401  (imported before the clock starts)
    from sklearn.gaussian_process import GaussianProcessClassifier
    from sklearn.gaussian_process.kernels import RBF

    labels, features, truth = (
        read(data / "classes" / name / f"{part}.csv") for part in ("labels", "features", "truth")
    )
    labels = labels[
        labels["item"].isin(labels["item"].drop_duplicates().sample(frac=1, random_state=0)[:items])
    ]
    votes = majority(labels)
    test = truth[(truth["split"] == "test") & truth["label"].isin(votes)]
    features = features[features["item"].isin([*votes.index, *test["item"]])]
    known, new = (features.set_index("item").loc[ids].to_numpy() for ids in (votes.index, test["item"]))
    centre, spread = known.mean(0), known.std(0) if STANDARDISE[name] else 1.0
    spread = spread * np.sqrt(2 * ((known - centre) / spread).var(0).sum())
    known, new = (known - centre) / spread, (new - centre) / spread
    classes, answers = np.unique(votes, return_inverse=True)

    def scikit():
        return (
            GaussianProcessClassifier(1.0 * RBF(1.0), random_state=0).fit(known, answers).predict_proba(new)
        )

    methods = {
        "bayesgait": lambda: bg.fit(labels, features=features, device=device).classes(),
        "GPyTorch Dirichlet GP": lambda: as_table(test["item"], classes, dirichlet_gp(known, answers, new)),
        "scikit-learn GP": lambda: as_table(test["item"], classes, scikit()),
    }
    rows = []
    torch.manual_seed(0)
    for method, work in methods.items():
        seconds, table = timed(work)
        accuracy, log_loss = score(table, test)
        rows.append(
            {
                "data": name,
                "method": method,
                "seconds": seconds,
                "test accuracy": accuracy,
                "test log-loss": log_loss,
                "peak GB so far": peak_gb(),
            }
        )
    return [row | {"time / bayesgait's": row["seconds"] / rows[0]["seconds"]} for row in rows]


def one_sweep(items=1000, classes=8, device="cpu", repeats=3):
    """A first, full parallel sweep with its M-step, beside a Cholesky factorisation and solves per class."""
    from bayesgait.classes._annotator_fits import Maximised
    from bayesgait.classes._kernel import ClassKernel
    from bayesgait.classes._votes import Votes
    from bayesgait.classes.ep._run import EP
    from bayesgait.core._settings import Settings

    made = simulate_classes(items=items, new_items=0, classes=classes)
    votes = Votes.from_labels(bg.read_labels(made.labels), device)
    kernel = ClassKernel("rbf", {"x": 6.0}, 0.01)
    prior = kernel.matrix(
        kernel.points({"x": torch.tensor(made.features.iloc[:, 1:].to_numpy(), device=device)})
    )
    settings = Settings()

    def sweep(state):
        cavity, tilted = state.tilted(Maximised(votes, settings, "flip").log_weights)
        state.log_evidence(cavity, tilted)
        state.refine(cavity, tilted, 0.7)

    def bare(gaussian):
        for root, shift in zip(gaussian.precision.sqrt().T, gaussian.shift.T, strict=True):
            scaled = root[:, None] * prior
            factor = torch.linalg.cholesky(scaled * root + torch.eye(items, device=device))
            torch.linalg.solve_triangular(factor, scaled, upper=False)
            torch.cholesky_solve((scaled @ shift)[:, None], factor)

    times = []
    for _ in range(repeats):
        state = EP(prior, votes, settings.classes)
        times.append((timed(sweep, state)[0], timed(bare, state.gaussian)[0]))
    ours, theirs = np.min(times, axis=0)
    return {
        "items": items,
        "classes": classes,
        "sweep seconds": ours,
        "bare seconds": theirs,
        "ratio": ours / theirs,
    }


def labels_only(data, name="web", rows=None, peers=("DawidSkene", "MACE", "GLAD")):
    """A fit of labels alone beside crowd-kit's aggregators at their defaults."""
    from crowdkit import aggregation

    labels, truth = (read(data / "classes" / name / f"{part}.csv") for part in ("labels", "truth"))
    labels = labels[:rows]
    truth = truth[truth["item"].isin(labels["item"])]
    renamed = labels.rename(columns={"item": "task", "annotator": "worker"})
    methods = {"bayesgait": lambda: bg.fit(labels, device="cpu").classes().set_index("item")["label"]}
    for peer in peers:
        methods[f"crowd-kit {peer}"] = lambda peer=peer: getattr(aggregation, peer)().fit_predict(renamed)
    found = []
    for method, work in methods.items():
        seconds, consensus = timed(within, PATIENCE, work)
        right = (
            np.nan if consensus is None else consensus[truth["item"]].to_numpy() == truth["label"].to_numpy()
        )
        row = {"method": method, "seconds": seconds, "finished": consensus is not None}
        found.append(row | {"consensus accuracy": np.mean(right), "peak GB so far": peak_gb()})
    return [row | {"time / bayesgait's": row["seconds"] / found[0]["seconds"]} for row in found]


def scale(items, dimensions=768, device="cpu"):
    """Sparse SVI on two simulated labels an item and ten classes, in a fresh process for its peak memory."""
    made = simulate_classes(
        items=items,
        new_items=1000,
        annotators=["careful", "noisy"] * 50,
        answers=2,
        classes=10,
        dimensions=dimensions,
        separation=5,
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        made.labels.to_csv(folder / "labels.csv", index=False)
        values = made.features.set_index("item")
        np.savez(
            folder / "features.npz", item=values.index.to_numpy(str), features=values.to_numpy(np.float32)
        )
        truth, labels = made.truth.query("split == 'test'"), len(made.labels)
        del made, values
        found = in_fresh_process(_fit_and_save, folder, device)
        accuracy, log_loss = score(read(folder / "run" / "classes.csv"), truth)
    return {"items": items, "labels": labels, **found, "test accuracy": accuracy, "test log-loss": log_loss}


def _fit_and_save(folder, device):
    warm_up(device)
    seconds, fit = timed(
        bg.fit, folder / "labels.csv", features=folder / "features.npz", engine="svi", device=device
    )
    saving = timed(fit.save, folder / "run")[0]
    del fit
    return {
        "fit and save, s": seconds + saving,
        "check, s": timed(bg.check, folder / "run")[0],
        "CPU s": time.process_time(),
        "peak GB": peak_gb(),
    }
