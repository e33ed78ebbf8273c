"""A fitted model of classes."""

import pandas as pd

from bayesgait.classes._posterior import ClassPosterior
from bayesgait.runs._fit import Fit


class ClassFit(Fit):
    """Each item's class probabilities, each annotator's confusion, and a classifier for new items.

    It is made by :func:`bayesgait.fit` or :func:`bayesgait.load`.
    """

    posterior: ClassPosterior

    def classes(self) -> pd.DataFrame:
        """One row per item, as in ``classes.csv``: those with labels first, then any that have only inputs.

        ``label`` is the likeliest class and ``chance`` its probability; ``runner_up`` and
        ``runner_up_chance`` are the next. ``p_<class>`` is each class's probability, which allows for the
        whole crowd being wrong. ``outlier`` is the chance that the item's class has nothing to do with its
        inputs; without inputs it is 0.
        """
        return self.posterior.classes()

    def annotators(self, *, level: float | None = None) -> pd.DataFrame:
        """One row per annotator, as in ``annotators.csv``.

        ``accuracy`` is the chance of a right answer, and ``reliability`` what it gains on guessing, 0 to 1.
        ``favourite`` is the class that they name most in excess of its share of the items, by ``bias``.
        ``level`` is that of the interval, and by default the fit's.
        """
        return super().annotators() if level is None else self.posterior.annotator_table(level)

    def confusion(self) -> pd.DataFrame:
        """The confusion matrices: a row per ``annotator`` and ``class``, with ``p_<answer>``.

        The class is the one that the crowd sees: a mistake that everyone makes counts against nobody.
        """
        return self.posterior.confusion()

    def surprises(self) -> pd.DataFrame:
        """One row per label, in the table's order, as in ``surprises.csv``. Sort it to find labels to check.

        ``surprise`` is minus the log of the chance that this annotator would give this ``label``, judged by
        the item's other labels, gold and inputs. ``wrong`` is the chance that it is not the item's true
        class, and ``likeliest`` the item's likeliest class.
        """
        return self.posterior.surprises()
