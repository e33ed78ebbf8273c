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
    sizes = " and ".join(
        f"{counted(len(own.labels), 'label')} ({own.labels.kind})" for own in posterior.by_table
    )
    sampled = record.engine == "svi" and "rhat" in record.stages[-1].details
    engine = _ENGINES[record.engine] + " and Markov chains" * sampled
    lines = [
        f"Fitted {sizes} of {counted(len(labels.items), 'item')} "
        f"by {counted(len(labels.annotators), 'annotator')}, from {source}, with {engine}."
    ]
    if labels.skipped:
        lines.append(
            "Skipped rows: " + ", ".join(f"{count:,} {why}" for why, count in labels.skipped.items()) + "."
        )
    lines += [f"NOT CONVERGED: {stage}." for stage in unconverged(posterior)]
    last = record.stages[-1]
    if chains := chains_line(posterior):
        lines.append(chains)
    elif posterior.converged:
        lines.append(f"{'Converged after' if last.converged else 'Ran its'} {counted(last.steps, 'step')}.")
    if "no_chains" in last.details:
        lines.append(f"No Markov chains corrected the draws, because {last.details['no_chains']}.")
    lines += [f"CAUTION: {caution}" for caution in posterior.cautions]
    lines += ["", *posterior.findings(), "", *_annotator_lines(posterior)]
    if priors := posterior.described_priors():
        lines += ["", f"Priors: {'; '.join(f'{name} {text}' for name, text in priors.items())}."]
    return "\n".join(lines)


def unconverged(posterior: Posterior) -> list[str]:
    failed = (own for own in posterior.record.stages if own.converged is False)
    return [f"'{own.stage}' had not converged after {counted(own.steps, 'step')}" for own in failed]


def chains_line(posterior: Posterior) -> str | None:
    last, labels = posterior.record.stages[-1], posterior.labels
    if "rhat" not in (found := last.details):
        return None
    line = f"{counted(found['chains'], 'Markov chain')} of {counted(last.steps, 'sweep')}"
    line += f": largest R-hat {found['rhat']:.3f}"
    line += f", smallest ESS {found['ess']:.0f}" if "ess" in found else ""
    line += f", {counted(found['divergences'], 'divergence')}" if "divergences" in found else ""
    if unmixed := found.get("unmixed"):
        each = len(labels.attributes) if posterior.record.settings.scores.per_attribute else 1
        names = dict.fromkeys(labels.annotators[at // each] for at in unmixed)
        line += f". That leaves out the single habits and tastes of {name_list(names)}, which have not mixed"
    return f"{'Converged. ' * posterior.converged}{line}."


def _annotator_lines(posterior: Posterior) -> list[str]:
    table = posterior.everyone()
    names = table["annotator"].astype(str)
    for column, word in (("attribute", " on "), ("table", " in the ")):
        if column in table and table[column].nunique() > 1:
            names = names + word + table[column].astype(str)
    if table["reliability"].isna().all():
        return ["No annotator shares an item with another, so nothing can be said of how reliable they are."]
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
