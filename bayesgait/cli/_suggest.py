"""``bayesgait suggest``."""

from pathlib import Path
from typing import Any

import bayesgait as bg
from bayesgait.cli._console import progress_bars
from bayesgait.cli._flags import Flag, argument, split_list, switch, with_flags
from bayesgait.cli._options import DEVICE, INPUTS, ITEM_DEPTH, OUT, SEED, VIEWS
from bayesgait.cli._outputs import OVERWRITE

_NAMED = 12


@with_flags(
    run=argument(Path, "[RUN]", "A fit of the answers so far. None for a first round.", required=False),
    count=Flag(int, "N", "How many questions, one to a row.", min=1, required=True),
    out=OUT,
    overwrite=OVERWRITE,
    kind=Flag(str, "comparisons|ratings|classes", "By default the run's, or comparisons."),
    items=Flag(Path, "FILE", "A table with an `item` column. By default, all items known."),
    within=Flag(str, "COLUMN", "Compare only items that agree in this column of --items."),
    annotators=Flag(str, "A,B", "Who is available. By default, the run's annotators.", parse=split_list),
    attributes=Flag(str, "A,B", "What to ask about. By default, the run's attributes.", parse=split_list),
    per_annotator=Flag(int, "N", "The most questions for any one annotator.", min=1),
    method=Flag(
        str,
        "information|paper",
        "paper is Long and Hua's, for classes; give it --state.",
        default="information",
    ),
    for_gold=switch("Pick items for an expert to classify, for `fit --gold`."),
    state=Flag(Path, "FILE", "Keeps the questions suggested, and the Q-table, from round to round."),
    **INPUTS,
    views=VIEWS,
    item_depth=ITEM_DEPTH,
    seed=SEED,
    device=DEVICE,
)
def suggest(out: Path, run: Path | None = None, **options: Any) -> None:
    """Choose the next questions and whom to ask, as a table ready to fill in, best first."""
    with progress_bars() as progress:
        table = bg.suggest(run, **options, out=out, progress=progress)
    print(f"Wrote {len(table):,} question{'' if len(table) == 1 else 's'} to {out}.")
    if "for_gold" in options:
        print("Fill in their true classes, and fit again with --gold.")
        return
    shares = table["annotator"].value_counts()
    if len(shares):
        rest = f", and {len(shares) - _NAMED:,} more annotators" if len(shares) > _NAMED else ""
        print(", ".join(f"{name}: {rows:,}" for name, rows in shares.iloc[:_NAMED].items()) + rest)
