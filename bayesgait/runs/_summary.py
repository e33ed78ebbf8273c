"""The few lines that close a fit."""

from bayesgait.core._errors import name_list
from bayesgait.runs._posterior import Posterior

_ENGINES = {
    "svi": "SVI",
    "ep": "EP/GEM",
    "hmc": "HMC",
    "nuts": "NUTS",
    "paper": "the paper's objective (a point estimate)",
}
_VERDICTS = {
    "random": "answer at random",
    "reversed": "use the scale the wrong way round",
    "constant": "nearly always give one answer, which says nothing",
    "differs": "are consistent, but see the items otherwise than the rest",
    "biased": "lean towards some answers, which the fit allows for",
    "narrow": "keep to the middle of the scale, which the fit allows for",
    "unsure": "their labels do not settle how reliable they are",
}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def summarise(posterior: Posterior) -> str:
    record, labels = posterior.record, posterior.labels
    source = "labels alone" if record.inputs is None else record.inputs.kind
    lines = [
        f"Fitted {counted(len(labels), 'label')} ({labels.kind}) of {counted(len(labels.items), 'item')} "
        f"by {counted(len(labels.annotators), 'annotator')}, from {source}, with {_ENGINES[record.engine]}."
    ]
    if labels.skipped:
        lines.append(
            "Skipped rows: " + ", ".join(f"{count:,} {why}" for why, count in labels.skipped.items()) + "."
        )
    lines += [
        f"NOT CONVERGED: '{stage.stage}' had not converged after {counted(stage.steps, 'step')}."
        for stage in record.stages
        if stage.converged is False
    ]
    last = record.stages[-1]
    corrected = "nested_rhat" in last.details
    if posterior.converged:
        main = record.stages[-2] if corrected else last
        lines.append(f"{'Converged after' if main.converged else 'Ran its'} {counted(main.steps, 'step')}.")
    if corrected:
        lines.append(
            f"{counted(last.details['chains'], 'Markov chain')} of {counted(last.steps, 'sweep')} corrected "
            f"the draws: nested R-hat {last.details['nested_rhat']:.3f}."
        )
    elif "no_chains" in last.details:
        lines.append(f"No Markov chains corrected the draws, because {last.details['no_chains']}.")
    if record.engine == "nuts":
        found = record.stages[-1].details
        lines.append(
            f"{counted(found['chains'], 'chain')}: largest R-hat {found['rhat']:.3f}, smallest ESS "
            f"{found['ess']:.0f}, {counted(found['divergences'], 'divergence')}."
        )
    lines += [f"CAUTION: {caution}" for caution in posterior.cautions]
    return "\n".join([*lines, "", *posterior.findings(), "", *_annotator_lines(posterior)])


def _annotator_lines(posterior: Posterior) -> list[str]:
    table = posterior.annotators
    names = table["annotator"].astype(str)
    if table["annotator"].duplicated().any():
        names = names + " on " + table["attribute"].astype(str)
    lines = [
        f"Annotators: {(table['verdict'] == 'ok').sum():,} of {len(table):,} ok; reliability runs from "
        f"{table['reliability'].min():.2f} to {table['reliability'].max():.2f}."
    ]
    busiest_first = table["labels"].sort_values(ascending=False, kind="stable").index
    for verdict, meaning in _VERDICTS.items():
        chosen = names[busiest_first][table["verdict"][busiest_first] == verdict]
        if len(chosen):
            lines.append(f"  {verdict} ({meaning}): {name_list(chosen)}")
    return lines
