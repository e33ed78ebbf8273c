"""Fitting scores: SVI on the labels alone, then the encoder and a GP over any inputs, then Markov chains."""

from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from bayesgait.core._errors import InputError
from bayesgait.core._runtime import CPU, Convergence, all_threads, draw_count
from bayesgait.inputs._clusters import cluster_cautions
from bayesgait.inputs._input_map import Blocks, InputMap
from bayesgait.inputs.silhouettes._clips import encode_sample
from bayesgait.inputs.silhouettes._read import Silhouettes
from bayesgait.runs._job import Job
from bayesgait.runs._record import Record
from bayesgait.scores._posterior import ScorePosterior
from bayesgait.scores._result import ScoreFit
from bayesgait.scores.inference._amortised import AmortisedGuide, train_encoder
from bayesgait.scores.inference._chains import DRAWS, run_chains
from bayesgait.scores.inference._find_camps import find_camps
from bayesgait.scores.inference._guide import ScoreGuide
from bayesgait.scores.inference._kernel_learning import learn_basis
from bayesgait.scores.inference._restart import restart_values
from bayesgait.scores.inference._start import rough_start
from bayesgait.scores.inference._svi import train, train_own_guide
from bayesgait.scores.model._blocks import Sites
from bayesgait.scores.model._data import ScoreData
from bayesgait.scores.model._kernel import ScoreBasis, with_process
from bayesgait.scores.model._model import ScoreModel, conditioned, with_fixed
from bayesgait.scores.model._priors import check_priors, described_priors, log_priors
from bayesgait.scores.model._unit import reported
from bayesgait.scores.results._anchoring import anchor_to, on_published_scale
from bayesgait.scores.results._regression import ScoreRegression
from bayesgait.scores.study._study import Study

_WORTH_THREADS = 100_000


def fit_scores(job: Job) -> ScoreFit:
    job, model = _choose_model(job)
    settings, runtime, study = job.settings, job.runtime, job.study or Study((job.labels,))
    study = replace(study, camps=False) if study.camps else study  # These labels decide that afresh.
    engine = "nuts" if settings.engine == "nuts" else "svi"
    if engine == "nuts" and (job.encoder is not None or job.guide is not None):
        raise InputError(
            "NUTS trains no encoder and uses no guide. Use --engine svi, or fit on labels or features."
        )
    earlier = job.anchor.posterior if isinstance(job.anchor, ScoreFit) else None
    anchor = None if earlier is None else anchor_to(earlier, job.labels)
    if anchor is not None:
        study = replace(study, cohorts=tuple(anchor.cohort_of(len(job.labels.items)).tolist()))
    data = conditioned(model, model.prepare(study, device=runtime.device), job.conditioned, again=job.again)
    start = rough_start(data)
    if model.settings.camps and job.guide is None and (camps := find_camps(data, start)):
        study = replace(study, camps=True)
        data = replace(model.prepare(study, device=runtime.device), fixed=data.fixed)
        start = rough_start(data, camps)
    if not job.again:
        check_priors(model, data, study.layout, with_inputs=job.inputs is not None)
    stages: list[Convergence] = []
    inputs = basis = guide = alone = None
    if job.guide is None or job.inputs is not None:
        guide = fit_labels_alone(job, model, data, stages, start)
    if job.inputs is not None and guide is not None:
        training = job.inputs.select(job.labels.items)
        if isinstance(training, Silhouettes) and settings.encoder.train:
            fit_encoder(job, model, guide, training, stages)
        inputs, blocks = InputMap.learn(
            training, encoder=job.encoder, settings=settings.encoder, runtime=runtime
        )
        if study.subject is None:
            study = replace(study, cautions=(*study.cautions, *cluster_cautions(blocks)))
        informed, basis = _with_inputs(job, model, guide, blocks)
        if study.layout.effects.names or study.layout.shifts.names:
            alone = _draws(replace(job, guide=None), model, guide, data, stages, "Sampling the effects"), data
        guide, data, stage = informed, informed.data, "Fitting scores from inputs"
        stages.append(train(model, guide, data, stage=stage, settings=settings.svi, runtime=runtime))
    sites = _draws(job, model, guide, data, stages, "Sampling by NUTS" if engine == "nuts" else "Sampling")

    record = job.record(engine, stages, inputs)
    common = {"study": study, "model": model.cpu(), "own_terms": model.terms, "anchor": anchor}
    common["conditioned"] = {name: job.conditioned[name].cpu() for name in data.fixed}
    common["unlabelled"] = None if inputs is None else job.locate_unlabelled(inputs)
    posterior = _posterior(record, sites, data, basis, earlier, common)
    if alone is not None:
        posterior.labels_alone = _posterior(record, *alone, None, None, common)
    return ScoreFit(posterior)


def _draws(
    job: Job,
    model: ScoreModel,
    guide: ScoreGuide | None,
    data: ScoreData,
    stages: list[Convergence],
    stage: str,
) -> Sites:
    """Of every site, on the CPU. They are the chains', unless something rules chains out."""
    settings, runtime = job.settings, job.runtime
    size = sum(block.size for block in (*data.habits, *data.linear))
    count = settings.draws or min(DRAWS, max(DRAWS // 3, draw_count(None, 1 + size // 8)))
    if job.guide is not None or guide is None:
        assert job.guide is not None
        report, sites = train_own_guide(model, job.guide, data, count, settings=settings.svi, runtime=runtime)
        stages.append(replace(report, details={"no_chains": "the guide is your own"}))
        return sites
    finished = all(own.steps < settings.svi.max_steps for own in stages if own.objective == "ELBO")
    if settings.engine == "nuts" or (finished and settings.chains.max_sweeps):
        # SVI was only the start, so the chains alone say whether the fit has converged.
        stages[:] = [replace(own, converged=None) if own.objective == "ELBO" else own for own in stages]
        with all_threads(sum(len(table) * table.grades for table in data.tables) > _WORTH_THREADS):
            report, sites = run_chains(model, guide, count, stage=stage, settings=settings, runtime=runtime)
        stages.append(report)
        return sites
    reason = "chains.max_sweeps is 0" if finished else "SVI did not converge"
    stages[-1] = replace(stages[-1], details={"no_chains": reason})
    return guide.draw(count)


def _posterior(
    record: Record,
    sites: Sites,
    data: ScoreData,
    basis: ScoreBasis | None,
    earlier: ScorePosterior | None,
    common: dict[str, Any],
) -> ScorePosterior:
    data, found = data.to(CPU), []
    for at, (terms, shared) in enumerate(reported(common["model"], sites, data)):
        regression = None
        if earlier is not None:
            terms, shared = on_published_scale(terms, shared, data, record.labels, earlier)
        if basis is not None:
            own, finest = shared["score_scale"].square(), shared["amplitude"].square()
            regression = ScoreRegression(basis.to(CPU), shared.pop("process").mT.contiguous(), finest, own)
        found.append(ScorePosterior(record, terms, shared, regression=regression, at=at, **common))
    found[0].others, sites = tuple(found[1:]), with_fixed(sites, data)
    found[0].log_prior = log_priors(common["model"], sites, data)
    found[0].priors = described_priors(common["model"], sites, data)
    return found[0]


def _choose_model(job: Job) -> tuple[Job, ScoreModel]:
    if job.model is None:
        return job, ScoreModel(**job.settings.scores.model_dump())
    if not isinstance(job.model, ScoreModel):
        raise InputError(
            "A model for comparisons or ratings is a bayesgait.models.ScoreModel, or a subclass."
        )
    own, told = job.model.settings, job.settings.scores
    job.model.settings = own.model_copy(
        update={"trusted": told.trusted or own.trusted, "priors": own.priors | told.priors}
    )
    settings = job.settings.model_copy(update={"scores": job.model.settings})
    rebuilt = type(job.model) is ScoreModel and not job.model.terms  # From the run's settings, on loading.
    return replace(job, settings=settings, model=None if rebuilt else job.model), job.model


def fit_labels_alone(
    job: Job, model: ScoreModel, data: ScoreData, stages: list[Convergence], start: Sites | None = None
) -> ScoreGuide:
    start = start or rough_start(data)
    if isinstance(job.start, ScoreFit) and job.start.labels.kind == job.labels.kind:
        start = restart_values(job.start.posterior, job.labels, start, {site.name for site in data.shared})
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


def _with_inputs(
    job: Job, model: ScoreModel, alone: ScoreGuide, blocks: Blocks
) -> tuple[ScoreGuide, ScoreBasis]:
    """A guide for the model with a GP, which starts where the labels alone left off."""
    blocks = {name: block.to(job.runtime.device) for name, block in blocks.items()}
    basis, white = learn_basis(alone, blocks, job.runtime.progress)
    data = with_process(alone.data, basis, blocks, model.settings.score_scale)
    start = {name: value[0] for name, value in alone.centre().items()}
    scale = start["score"].std(0, correction=0).clamp_min(0.5)
    start["amplitude"] = scale * basis.norm.clamp_min(0.1)
    if data.tables[0].own is None:
        start["score_scale"] = scale * white.sqrt().clamp_min(0.1)
    return ScoreGuide(model, data, start | dict(data.fixed)), basis
