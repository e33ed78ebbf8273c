"""What the labels cannot tell, however well the fit went."""

from bayesgait.core._errors import name_list
from bayesgait.runs._record import Record
from bayesgait.scores.model._signal import directions, holds_no_signal
from bayesgait.scores.results._draws import ScoreDraws
from bayesgait.scores.study._study import components

_CLEARLY_RELIABLE = 0.5


def convergence_cautions(record: Record) -> list[str]:
    found = []
    for stage in (stage for stage in record.stages if stage.converged is False):
        how = f"Raise {'paper.epochs' if record.engine == 'paper' else 'svi.max_steps'}."
        if "worst" in stage.details:
            how = (
                f"After {stage.steps:,} sweeps its chains have an R-hat of {stage.details['rhat']:.2f} for "
                f"{stage.details['worst']!r}, and an ESS of {stage.details['ess']:.0f}. Raise "
                "chains.max_sweeps."
            )
        found.append(f"The fit has not converged, so its results may be wrong. {how}")
    return list(dict.fromkeys(found))


def score_cautions(posterior: ScoreDraws) -> list[str]:
    if posterior.draw_count == 1:
        return []
    data, table, found = posterior.data, posterior.annotators, []
    way = directions(posterior.terms, data)
    if len(posterior.study.tables) == 1 and holds_no_signal(data, way) and "ok" not in set(table["verdict"]):
        return [
            "The labels hold no signal that can be told from chance, so do not rely on the order of the "
            "scores. If each item has only a few labels, collect more. Otherwise check the instructions, "
            "and that the columns were read as you meant."
        ]
    # Someone who may only have been lucky has no vote.
    lucky = table["verdict"].isin(("random", "unsure")) & (table["reliability"] < _CLEARLY_RELIABLE)
    way = way * ~lucky.to_numpy()
    # A single annotator more on one side leaves the mirror image at least a chance in twenty.
    if not posterior.record.settings.scores.trusted and (way < 0).any() and way.sum() <= 1:
        up, down = (name_list(table["annotator"][way == sign].unique()) for sign in (1, -1))
        found.append(
            f"The labels cannot tell which way is up: {up} use the scale one way, and {down} the other. The "
            "scores may be upside down. To settle it, name one annotator who is right: --trust NAME."
        )
    ratings_alone = not posterior.paired and posterior.record.inputs is None
    if ratings_alone and (parts := components(posterior.study).max()) > 1:
        found.append(
            f"The ratings fall into {parts:,} panels that share no item and no annotator. A difference "
            "between panels may only be their annotators' severity: nothing but the prior links them. See "
            "the component column, and have some annotators rate items of several panels."
        )
    return found
