"""A methods paragraph for a paper, from what the run really did, with its references."""

import re
from collections import Counter

from bayesgait._version import __version__
from bayesgait.core._labels import Labels, attribute_scales
from bayesgait.encoders import GaitSet
from bayesgait.report._contents import Contents
from bayesgait.report._wording import listed
from bayesgait.runs._fit import Fit
from bayesgait.runs._record import Record
from bayesgait.runs._summary import counted
from bayesgait.scores._posterior import ScorePosterior
from bayesgait.scores._result import ScoreFit
from bayesgait.scores.model._declare import GROUP_LOG_SD, GROUP_SD
from bayesgait.scores.study._layout import WIDE

_REFERENCES = {
    "Bingham et al. 2019": "Bingham, E., et al. (2019). Pyro: deep universal probabilistic programming. "
    "Journal of Machine Learning Research 20(28).",
    "Chao et al. 2019": "Chao, H., He, Y., Zhang, J. and Feng, J. (2019). GaitSet: regarding gait as a set "
    "for cross-view gait recognition. AAAI 33, 8126-8133.",
    "Hoffman and Gelman 2014": "Hoffman, M. D. and Gelman, A. (2014). The No-U-Turn sampler. "
    "Journal of Machine Learning Research 15, 1593-1623.",
    "Long and Hua 2015": "Long, C. and Hua, G. (2015). Multi-class multi-annotator active learning with "
    "robust Gaussian process for visual recognition. ICCV.",
    "Shehata et al. 2023": "Shehata, A., Makihara, Y., Muramatsu, D., Ahad, M. A. R. and Yagi, Y. (2023). "
    "Annotator-dependent uncertainty-aware estimation of gait relative attributes. Pattern Recognition.",
    "Vehtari et al. 2021": "Vehtari, A., et al. (2021). Rank-normalization, folding, and localization: an "
    "improved R-hat for assessing convergence of MCMC. Bayesian Analysis 16(2), 667-718.",
}
_LABELS = {"comparisons": "comparison", "ratings": "rating", "classes": "class label", "rankings": "ranking"}
_CLASS_MODELS = {
    "dependent": "a confusion matrix for each annotator, and labels that err together on hard or "
    "misleading items",
    "confusion": "a confusion matrix for each annotator, and independent labels",
    "flip": "one accuracy for each annotator, and independent labels",
    "paper": "that paper's model of annotators",
}


def methods(contents: Contents) -> tuple[str, list[str]]:
    """The paragraph, and the works that it cites."""
    fit, contrast, panels = contents.fit, contents.contrast, contents.panels
    record, sentences = fit.posterior.record, [_data(own.labels) for own in fit.posterior.by_table]
    sentences += _score_model(fit.posterior) if isinstance(fit, ScoreFit) else [_class_model(fit)]
    if record.inputs is not None and record.engine != "paper":
        sentences.append(f"A Gaussian process prior linked the items through their {_inputs(fit)}.")
    elif record.inputs is not None:
        sentences.append(f"Scores were a function of the items' {_inputs(fit)}.")
    sentences.append(
        f"The model was fitted with bayesgait {__version__}, which is built on Pyro (Bingham et al. 2019), "
        f"with seed {record.settings.seed}, by {_engine(record)}."
    )
    if contrast is not None and (study := contrast.posterior) is not None:
        refitted = [stage.trace for stage in study.record.stages] != [stage.trace for stage in record.stages]
        if refitted or record.inputs is not None:
            sentences.append("Effects came from a second fit, of the labels alone.")
        if refitted:
            sentences += [*_study(study), f"It was fitted by {_engine(study.record)}."]
        sentences.append("Effects are posterior medians.")
        if "grade" in contrast.differences:
            sentences.append("In grades, they are differences in the mean rating of a typical annotator.")
    if fit.posterior.draw_count > 1:
        sentences.append(
            f"Intervals are central {100 * contents.level:g}% posterior intervals, "
            f"from {fit.posterior.draw_count:,} draws."
        )
    replicates = min(own.replicates for own in contents.tables.values())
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


def _data(labels: Labels) -> str:
    sizes = sorted({len(scale) for scale in attribute_scales(labels)})
    size = str(sizes[0]) if len(sizes) == 1 else f"{sizes[0]} to {sizes[-1]}"
    scale = f"on {counted(len(set(labels.attribute)), 'attribute')}"
    scale += f" with {size} grades" * (labels.ranking is None)
    items = {*labels.item, *(() if labels.second is None else labels.second)}
    text = (
        f"{counted(len(set(labels.annotator)), 'annotator')} gave "
        f"{counted(len(labels if labels.ranking is None else set(labels.ranking)), _LABELS[labels.kind])} of "
        f"{counted(len(items), 'item')}, {f'among {size} classes' if labels.kind == 'classes' else scale}."
    )
    declined = sum(labels.abstentions.get("annotator", {}).values())  # The reader counts these as blank.
    reasons = Counter({"that the annotator declined to judge": declined, **labels.skipped})
    skipped = listed(f"{count:,} {why}" for why, count in (reasons - Counter(blank=declined)).items())
    return text + f" Rows left out: {skipped}." * bool(skipped)


def _score_model(posterior: ScorePosterior) -> list[str]:
    record = posterior.record
    if record.engine == "paper":
        return ["Scores were point estimates under the published objective (Shehata et al. 2023)."]
    found = ["Scores came from a hierarchical Bayesian model (after Shehata et al. 2023)."]
    found += map(_observation, posterior.by_table)
    if posterior.others:
        found.append("All tables shared the scores, and each had a random effect of its own for every item.")
    if "taste" in posterior.terms:
        found.append(
            "Each annotator's perception of an item had a persistent deviation of learned size, so a score "
            "is the mean perception of the population of annotators."
        )
    if posterior.study.camps:
        found.append("A latent factor let camps of annotators see items differently, since their labels did.")
    found += _study(posterior)
    if trusted := record.settings.scores.trusted:
        found.append(f"The direction of the scale was set by {counted(len(trusted), 'trusted annotator')}.")
    found += ["Scores were anchored to the scale of an earlier run."] * (posterior.anchor is not None)
    if posterior.own_terms:
        found.append(f"The model had the added terms {listed([term.name for term in posterior.own_terms])}.")
    found += [
        f"The prior of {name} was changed to {text}." for name, text in record.settings.scores.priors.items()
    ]
    return found + ["The model was customised: describe the changes here."] * ("model" in record.custom)


def _observation(posterior: ScorePosterior) -> str:
    def varies(name: str) -> bool:  # A term that the data cannot inform is left out, whatever the settings.
        return name in posterior.terms and bool(
            posterior.terms[name].diff(dim=1).any() or name == "transition"
        )

    ranked = posterior.labels.ranking is not None
    habits = {
        "acuity": "acuity",
        "width": "width of grades",
        "spacing": "spacing of grades",
        "offset": "side bias" if posterior.paired else "severity",
        "transition": "chances of a lapse or a reversal"
        if ranked
        else "chances of giving another grade than perceived",
    }
    link = "a Plackett-Luce" if ranked else "an ordered-probit"
    text = f"The {posterior.study.names[posterior.at]} had {link} likelihood"
    if own := [words for name, words in habits.items() if varies(name)]:
        text += f", in which each annotator had their own {listed(own)}"
        text += ", for each attribute" * posterior.per_attribute
    noisy = "ambiguity_spread" in posterior.shared
    return text + ", and items differed in how noisily they were perceived" * noisy + "."


def _study(posterior: ScorePosterior) -> list[str]:
    """The formula's and the subjects' blocks, with their priors."""
    layout, found = posterior.study.layout, []
    if layout.effects.names or layout.shifts.names:
        own = posterior.record.settings.scores.priors.keys() & {*layout.effects.names, *layout.shifts.names}
        terms = listed(
            re.sub(r"C\(`?(.*?)`?\)", r"\1", str(term)) for term in layout.formula.fixed if term != "1"
        )
        found.append(
            f"The model had fixed effects for {terms}, with normal priors of sd {WIDE:g} on their "
            f"{'standardised' if own else 'orthonormalised'} columns, in units of a typical annotator's "
            "noise."
        )
    if any(name.endswith("(within)") for name in layout.effects.names):
        found.append("Covariates that changed within subjects were split into within and between parts.")
    if groups := [
        f"slopes of {group.slope} by {':'.join(group.by)}" if group.slope else f"intercepts by {group.name}"
        for group in layout.groups
    ]:
        found.append(
            f"There were normal random {listed(groups)}, whose sds had log-normal priors (median "
            f"{GROUP_SD:g}, log sd {GROUP_LOG_SD:g})."
        )
    if layout.arm:
        found.append(f"Subjects and items had their own variances in each group of {layout.arm}.")
    if any(block.strata for block, _ in posterior.prepared.parts):
        found.append("Subjects' departures had their own variance at each visit.")
    if any(block.name.startswith("panel") for block in posterior.prepared.seen):
        found.append("Annotators' severity was allowed to depend on the groups that they saw.")
    if layout.subject and layout.within:
        found.append(
            "All of a subject's labels were used, so any that were missing count as missing at random."
        )
    return found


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
        pretrained = ", pretrained on simulated walkers" * inputs.settings.starts_pretrained
        return f"silhouettes, encoded by GaitSet (Chao et al. 2019){pretrained}"
    return "given similarities" if inputs.kind == "kernel" else inputs.kind


def _engine(record: Record) -> str:
    last = record.stages[-1]
    found, failed = last.details, ". It did not converge" * any(s.converged is False for s in record.stages)
    if record.engine == "paper":
        return "gradient descent" + failed
    if record.engine == "ep":
        return ("expectation propagation and generalised EM" if record.inputs else "variational EM") + failed
    text = "stochastic variational inference" + " with a custom guide" * ("guide" in record.custom)
    text = {
        "nuts": "the No-U-Turn sampler (Hoffman and Gelman 2014)",
        "hmc": "Hamiltonian Monte Carlo",
    }.get(record.engine, text + " and then Hamiltonian Monte Carlo within Gibbs" * ("rhat" in found))
    if "rhat" in found:
        text += f", in {counted(found['chains'], 'chain')} of {counted(last.steps, 'iteration')}"
        text += f" ({found['warmup']:,} of them warm-up)" if "warmup" in found else ""
        over = "Leaving aside single annotators' habits, the" if "unmixed" in found else "The"
        which = "R-hat (Vehtari et al. 2021)"
        if record.engine == "hmc":
            which = "split R-hat, over the shares of items and nine in ten of the annotators' accuracies,"
        text += f". {over} largest {which} was {found['rhat']:.3f}"
        text += f", and the smallest effective sample size {found['ess']:,.0f}" if "ess" in found else ""
    return text + failed
