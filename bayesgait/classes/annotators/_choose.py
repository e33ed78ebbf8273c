"""From the settings to an annotator model."""

from bayesgait.classes._votes import Votes
from bayesgait.classes.annotators._base import AnnotatorModel
from bayesgait.classes.annotators._confusion import Confusion
from bayesgait.classes.annotators._dependent import Dependent
from bayesgait.classes.annotators._flip import Flip, PrintedFlip, Trusted
from bayesgait.core._settings._classes import ClassSettings


def annotator_model(settings: ClassSettings, votes: Votes, *, with_inputs: bool) -> AnnotatorModel:
    """Without inputs there are no outliers, and by default a lone annotator has the prior's accuracy."""
    if settings.annotators == "dependent" and not (votes.lone and with_inputs):
        return Dependent(settings)
    if votes.lone:
        return Trusted()
    if settings.annotators == "confusion":
        return Confusion()
    return PrintedFlip() if settings.annotators == "paper" else Flip()
