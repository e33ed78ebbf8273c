"""Arguments that several commands take."""

from pathlib import Path

from bayesgait.cli._flags import Flag, Group, argument, repeated, split_list
from bayesgait.cli._pose_options import POSES

RUN = argument(Path, "RUN", "A folder written by `bayesgait fit`.")
TABLES = argument(list[Path], "LABELS...", "Tables of judgements, each of one kind, or annotation stores.")
OUT = Flag(Path, "FILE.csv", "The table to write.", required=True)
SILHOUETTES = Flag(Path, "DIR", "Silhouettes, at DIR/<item>.")
VIEWS = Flag(str, "A,B", "Use only these of each item's sequences.", parse=split_list)
ITEM_DEPTH = Flag(int, "N", "Folder levels that make one item's id.", min=1)
ITEMS = Flag(Path, "FILE", "A table of `item`, with its subject and groups.")
SUBJECT = Flag(str, "COLUMN", "The column of --items that names subjects.")
ENGINE = Flag(str, "svi|ep|nuts|paper", "By default the one that suits the data.")
CONFIG = Flag(Path, "RECIPE.toml", "Settings.")
LEVEL = Flag(float, "0.95", "Of the intervals.")
DEVICE = Flag(str, "auto|cpu|cuda", "auto picks a GPU for large work.", default="auto")
SEED = Flag(int, "N", "The same seed gives the same result.", min=0)

INPUTS: dict[str, Flag | Group] = {
    "silhouettes": SILHOUETTES,
    "poses": POSES,
    "features": Flag(Path, "FILE", "A table of `item`, then numbers."),
    "kernel": Flag(Path, "FILE", "A matrix of similarities between items."),
}
STUDY = {
    "items": ITEMS,
    "subject": SUBJECT,
    "annotators": Flag(Path, "FILE", "A table of `annotator`, with their traits."),
    "formula": repeated(
        "TERMS", 'The study\'s effects, such as "arm*visit + age + (1|site)".', parse=" + ".join
    ),
}
