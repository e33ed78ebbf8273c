"""A methods paragraph for a paper, from what the run really did, with its references."""

from collections import Counter

import pandas as pd

from bayesgait._version import __version__
from bayesgait.core._labels import attribute_scales
from bayesgait.encoders import GaitSet
from bayesgait.report._wording import listed
from bayesgait.runs._fit import Fit
from bayesgait.runs._summary import counted
from bayesgait.scores._posterior import ScorePosterior
from bayesgait.scores._result import ScoreFit

_REFERENCES = {
    "Bingham et al. 2019": "Bingham, E., et al. (2019). Pyro: deep universal probabilistic programming. "
    "Journal of Machine Learning Research 20(28).",
    "Chao et al. 2019": "Chao, H., He, Y., Zhang, J. and Feng, J. (2019). GaitSet: regarding gait as a set "
    "for cross-view gait recognition. AAAI 33, 8126-8133.",
    "Hoffman and Gelman 2014": "Hoffman, M. D. and Gelman, A. (2014). The No-U-Turn sampler. "
    "Journal of Machine Learning Research 15, 1593-1623.",
    "Long and Hua 2015": "Long, C. and Hua, G. (2015). Multi-class multi-annotator active learning with "
    "robust Gaussian process for visual recognition. ICCV.",
    "Margossian et al. 2024": "Margossian, C. C., et al. (2024). Nested R-hat: assessing the convergence of "
    "Markov chain Monte Carlo when running many short chains. Bayesian Analysis.",
    "Shehata et al. 2023": "Shehata, A., Makihara, Y., Muramatsu, D., Ahad, M. A. R. and Yagi, Y. (2023). "
    "Annotator-dependent uncertainty-aware estimation of gait relative attributes. Pattern Recognition.",
}
_LABELS = {"comparisons": "comparison", "ratings": "rating", "classes": "class label"}
_CLASS_MODELS = {
    "dependent": "a confusion matrix for each annotator, and labels that err together on hard or "
    "misleading items",
    "confusion": "a confusion matrix for each annotator, and independent labels",
    "flip": "one accuracy for each annotator, and independent labels",
    "paper": "that paper's model of annotators",
}


def methods(fit: Fit, replicates: int, panels: pd.DataFrame | None) -> tuple[str, list[str]]:
    """The paragraph, and the works that it cites."""
    record = fit.posterior.record
    sentences = [_data(fit), _score_model(fit.posterior) if isinstance(fit, ScoreFit) else _class_model(fit)]
    if record.inputs is not None and record.engine != "paper":
        sentences.append(f"A Gaussian process prior linked the items through their {_inputs(fit)}.")
    elif record.inputs is not None:
        sentences.append(f"Scores were a function of the items' {_inputs(fit)}.")
    sentences += [
        f"It was fitted with bayesgait {__version__}, which is built on Pyro (Bingham et al. 2019), by "
        f"{_engine(fit)}, with seed {record.settings.seed}.",
        "" if fit.converged else "The fit did not converge.",
    ]
    if fit.posterior.draw_count > 1:
        sentences.append(
            f"Intervals are central {100 * record.settings.level:g}% posterior intervals, "
            f"from {fit.posterior.draw_count:,} draws."
        )
    sentences.append(
        f"The model was checked against {replicates} replicates of the labels drawn from the fit."
    )
    if panels is not None and panels["agree"].notna().any():
        sentences.append(
            f"In {counted(len(panels), 'random split')} of the annotators, the two halves' scores agreed "
            f"within their 90% intervals for {panels['agree'].mean():.0%} of items."
        )
    text = " ".join(filter(None, sentences))
    return text, [reference for key, reference in _REFERENCES.items() if key in text]


def _data(fit: Fit) -> str:
    labels = fit.labels
    sizes = sorted({len(scale) for scale in attribute_scales(labels)})
    size = str(sizes[0]) if len(sizes) == 1 else f"{sizes[0]} to {sizes[-1]}"
    scale = f"among {size} classes"
    if labels.kind != "classes":
        scale = f"on {counted(len(labels.attributes), 'attribute')} with {size} grades"
    text = (
        f"{counted(len(labels.annotators), 'annotator')} gave {counted(len(labels), _LABELS[labels.kind])} "
        f"of {counted(len(labels.items), 'item')}, {scale}."
    )
    declined = sum(labels.abstentions.get("annotator", {}).values())  # The reader counts these as blank.
    reasons = Counter({"that the annotator declined to judge": declined, **labels.skipped})
    skipped = listed(f"{count:,} {why}" for why, count in (reasons - Counter(blank=declined)).items())
    return text + f" Rows left out: {skipped}." * bool(skipped)


def _score_model(posterior: ScorePosterior) -> str:
    record, terms = posterior.record, posterior.terms
    if record.engine == "paper":
        return "Scores were point estimates under the published objective (Shehata et al. 2023)."

    def varies(name: str) -> bool:  # A term that the data cannot inform is left out, whatever the settings.
        return name in terms and bool(terms[name].amax() > terms[name].amin())

    habits = {
        "acuity": "acuity",
        "width": "width of grades",
        "offset": "side bias" if posterior.paired else "severity",
        "transition": "matrix of transitions from the grade perceived to the grade given",
    }
    text = "Scores came from a hierarchical Bayesian ordered-probit model (after Shehata et al. 2023)."
    if own := [words for name, words in habits.items() if varies(name)]:
        text += (
            f" Each annotator had their own {listed(own)}{', for each attribute' * posterior.per_attribute}."
        )
    if "taste" in terms:
        text += (
            " Each annotator's perception of an item had a persistent deviation of learned size, so a score "
            "is the mean perception of the population of annotators."
        )
    text += " Items differed in how noisily they were perceived." * varies("ambiguity")
    if trusted := record.settings.scores.trusted:
        text += f" The direction of the scale was set by {counted(len(trusted), 'trusted annotator')}."
    text += " Scores were anchored to the scale of an earlier run." * (posterior.anchor is not None)
    if posterior.own_terms:
        text += f" The model had the added terms {listed([term.name for term in posterior.own_terms])}."
    return text + " The model was customised: describe the changes here." * ("model" in record.custom)


def _class_model(fit: Fit) -> str:
    record = fit.posterior.record
    annotators = _CLASS_MODELS[record.settings.classes.annotators]
    if record.settings.classes.annotators == "dependent" and len(fit.labels.annotators) == 1:
        annotators = "one annotator"
    text = f"Classes came from a Bayesian model of crowd labels (after Long and Hua 2015), with {annotators}."
    text += " Some items' true classes were given." * ("gold" in record.hashes)
    return text + " The model was customised: describe the changes here." * ("model" in record.custom)


def _inputs(fit: Fit) -> str:
    inputs = fit.posterior.record.inputs
    assert inputs is not None
    if inputs.kind == "silhouettes" and isinstance(inputs.encoder, GaitSet):
        return "silhouettes, encoded by GaitSet (Chao et al. 2019)"
    return "given similarities" if inputs.kind == "kernel" else inputs.kind


def _engine(fit: Fit) -> str:
    record = fit.posterior.record
    last = record.stages[-1]
    found = last.details
    if record.engine == "nuts":
        return (
            f"the No-U-Turn sampler (Hoffman and Gelman 2014) in {counted(found['chains'], 'chain')}, with "
            f"largest R-hat {found['rhat']:.3f} and smallest effective sample size {found['ess']:,.0f}"
        )
    if record.engine == "hmc":
        chains = counted(found["chains"], "chain")
        return f"Hamiltonian Monte Carlo in {chains}, with largest R-hat {found['rhat']:.3f}"
    if record.engine == "paper":
        return "gradient descent"
    if record.engine == "ep":
        return "expectation propagation and generalised EM" if record.inputs else "variational EM"
    text = "stochastic variational inference" + " with a custom guide" * ("guide" in record.custom)
    if "rhat" in found:
        text += (
            f" and then Hamiltonian Monte Carlo within Gibbs, in {counted(found['chains'], 'chain')} of "
            f"{counted(last.steps, 'sweep')}, with largest R-hat {found['rhat']:.3f} (Vehtari et al. 2021)"
        )
    return text
