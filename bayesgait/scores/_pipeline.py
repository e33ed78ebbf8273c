"""Fitting comparisons and ratings: the labels alone, then the encoder, then a GP over the inputs."""

from collections.abc import Mapping
from dataclasses import replace

import pyro
import torch
from pyro.infer.autoguide import AutoGuide
from torch import Tensor, nn

from bayesgait.core._errors import InputError, name_list, warn
from bayesgait.core._runtime import CPU, Convergence, all_threads, draw_count
from bayesgait.inputs._input_map import Blocks, InputMap
from bayesgait.inputs.silhouettes._clips import encode_sample
from bayesgait.inputs.silhouettes._read import Silhouettes
from bayesgait.runs._job import Job
from bayesgait.scores._amortised import AmortisedGuide, train_encoder
from bayesgait.scores._anchoring import anchor_to, on_published_scale, with_cohort_means
from bayesgait.scores._data import ScoreData
from bayesgait.scores._guide import ScoreGuide, latent_sites
from bayesgait.scores._item_covariance import ItemCovariance
from bayesgait.scores._kernel import ScoreBasis
from bayesgait.scores._kernel_learning import learn_basis
from bayesgait.scores._model import ScoreModel, shared_sites, with_fixed
from bayesgait.scores._nuts import check_size, sample_nuts
from bayesgait.scores._posterior import ScorePosterior
from bayesgait.scores._refine import DRAWS, refine
from bayesgait.scores._regression import ScoreRegression
from bayesgait.scores._restart import restart_values
from bayesgait.scores._result import ScoreFit
from bayesgait.scores._settle import settled_means
from bayesgait.scores._start import rough_start
from bayesgait.scores._svi import train, train_own_guide
from bayesgait.scores._unit import in_common_unit


def fit_scores(job: Job) -> ScoreFit:
    job, model = _choose_model(job)
    settings, runtime = job.settings, job.runtime
    engine = "nuts" if settings.engine == "nuts" else "svi"
    if engine == "nuts" and (job.encoder is not None or job.guide is not None):
        raise InputError(
            "NUTS trains no encoder and uses no guide. Use --engine svi, or fit on labels or features."
        )
    data = _as_far_as_known(model, job.guide, model.prepare(job.labels, device=runtime.device))
    data = _conditioned(model, data, job.conditioned)
    earlier = job.anchor.posterior if isinstance(job.anchor, ScoreFit) else None
    anchor = None if earlier is None else anchor_to(earlier, job.labels)
    data = data if anchor is None else with_cohort_means(data, anchor)
    if engine == "nuts":
        check_size(data)
    stages: list[Convergence] = []
    inputs = basis = blocks = None
    if job.guide is None or job.inputs is not None:
        guide = fit_labels_alone(job, model, data, stages)
    if job.inputs is not None:
        training = job.inputs.select(job.labels.items)
        if isinstance(training, Silhouettes) and settings.encoder.train:
            fit_encoder(job, model, guide, training, stages)
        inputs, blocks = InputMap.learn(
            training, encoder=job.encoder, settings=settings.encoder, runtime=runtime
        )
        guide, basis = _fit_process(job, model, guide, blocks, stages)
        data = guide.data

    size = data.items * data.attributes * 2 + data.habits * (data.observation.levels**2 + 4)
    count = draw_count(settings.draws, size + len(data.cells or ()))
    if job.guide is not None:
        report, sites = train_own_guide(model, job.guide, data, count, settings=settings.svi, runtime=runtime)
        stages.append(_uncorrected(report, "the guide is your own"))
    elif engine == "nuts":
        report, sites = sample_nuts(model, data, guide, settings=settings, runtime=runtime)
        stages = [report]
    elif (finished := stages[-1].steps < settings.svi.max_steps) and len(data) <= settings.svi.refine_up_to:
        report, sites = refine(model, data, guide, settings.draws or min(count, DRAWS), runtime)
        stages.append(report)
    else:
        large = f"there are more labels than svi.refine_up_to = {settings.svi.refine_up_to:,}"
        stages[-1] = _uncorrected(stages[-1], large if finished else "SVI did not converge")
        guide.finish()
        sites = guide.draw(count)

    data, model = data.to(CPU), model.cpu()
    with torch.no_grad():
        sites = with_fixed(sites, data)
        terms, shared = in_common_unit(model.derive(sites, data), shared_sites(model, sites), data)
    settled = None
    if earlier is not None:
        terms, shared = on_published_scale(terms, shared, data, job.labels, earlier)
    elif engine == "svi" and job.guide is None and not data.fixed and stages[-1].converged:
        settled = settled_means(terms, shared, data)
    regression = unlabelled = None
    if inputs is not None and basis is not None and blocks is not None:
        regression = ScoreRegression.given(basis.to(CPU), blocks, terms["score"], shared["score_scale"])
        unlabelled = job.locate_unlabelled(inputs)
    record = job.record(engine, stages, inputs)
    return ScoreFit(
        ScorePosterior(
            record,
            terms,
            shared,
            model=model,
            own_terms=model.terms,
            settled=settled,
            anchor=anchor,
            regression=regression,
            unlabelled=unlabelled,
        )
    )


def _uncorrected(stage: Convergence, reason: str) -> Convergence:
    return replace(stage, details={"no_chains": reason})


def _as_far_as_known(model: ScoreModel, guide: nn.Module | None, data: ScoreData) -> ScoreData:
    """Without tastes, if the user's own model or guide knows nothing of them."""
    if not data.cells:
        return data
    with torch.random.fork_rng(devices=[]), pyro.get_param_store().scope():
        sites = {name: site["value"] for name, site in latent_sites(model, data).items()}
        known = "taste" in sites and "taste" in model.derive(sites, data)
        known = known and (
            guide is None or isinstance(guide, AutoGuide) or "taste" in latent_sites(guide, data)
        )
    if not known:
        warn("Your model or guide has no site 'taste', so tastes are left out, as by scores.taste = false.")
    return data if known else data.with_cells(None)


def _choose_model(job: Job) -> tuple[Job, ScoreModel]:
    if job.model is None:
        return job, ScoreModel(**job.settings.scores.model_dump())
    if not isinstance(job.model, ScoreModel):
        raise InputError(
            "A model for comparisons or ratings is a bayesgait.models.ScoreModel, or a subclass."
        )
    if trusted := job.settings.scores.trusted:
        job.model.settings = job.model.settings.model_copy(update={"trusted": trusted})
    settings = job.settings.model_copy(update={"scores": job.model.settings})
    rebuilt = type(job.model) is ScoreModel and not job.model.terms  # From the run's settings, on loading.
    return replace(job, settings=settings, model=None if rebuilt else job.model), job.model


def _conditioned(model: ScoreModel, data: ScoreData, values: Mapping[str, Tensor]) -> ScoreData:
    if not values:
        return data
    sites, fixed = latent_sites(model, data), {}
    for name, value in values.items():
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


def fit_labels_alone(job: Job, model: ScoreModel, data: ScoreData, stages: list[Convergence]) -> ScoreGuide:
    start = rough_start(data)
    if isinstance(job.start, ScoreFit):
        start = restart_values(job.start, job.labels, start)
    guide = ScoreGuide(model, data, start | dict(data.fixed))
    stage = "Fitting scores" if job.inputs is None else "Fitting the labels alone"
    stages.append(train(model, guide, data, stage=stage, settings=job.settings.svi, runtime=job.runtime))
    return guide


def fit_encoder(
    job: Job, model: ScoreModel, guide: ScoreGuide, walks: Silhouettes, stages: list[Convergence]
) -> AmortisedGuide:
    def encode(encoder: nn.Module, items: list[int]) -> Tensor:
        return encode_sample(encoder, walks, items, job.settings.encoder, job.runtime.device)

    assert job.encoder is not None
    amortised = AmortisedGuide(job.encoder, encode, guide)
    with all_threads():
        stages.append(train_encoder(model, amortised, guide.data, settings=job.settings, runtime=job.runtime))
    return amortised


def _fit_process(
    job: Job, model: ScoreModel, alone: ScoreGuide, blocks: Blocks, stages: list[Convergence]
) -> tuple[ScoreGuide, ScoreBasis]:
    """Refit under a GP prior, from where the labels alone left off."""
    runtime = job.runtime
    blocks = {name: block.to(runtime.device) for name, block in blocks.items()}
    basis = learn_basis(alone, blocks, runtime.progress)
    guide = alone.under(ItemCovariance.of(*basis(blocks)))
    stage = "Fitting scores from inputs"
    stages.append(train(model, guide, guide.data, stage=stage, settings=job.settings.svi, runtime=runtime))
    return guide, basis
