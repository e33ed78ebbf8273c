"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

LabelsFile = Annotated[
    Path, Argument(metavar="LABELS", help="A table of judgements, or an annotation store.")
]
Run = Annotated[Path, Argument(metavar="RUN", help="A folder written by `bayesgait fit`.")]
Silhouettes = Annotated[Path | None, Option(metavar="DIR", help="Silhouettes, at DIR/<item>.")]
Features = Annotated[Path | None, Option(metavar="FILE", help="A table of `item`, then numbers.")]
Kernel = Annotated[Path | None, Option(metavar="FILE", help="A matrix of similarities between items.")]
Items = Annotated[Path | None, Option(metavar="FILE", help="A table of `item`, with its subject and groups.")]
Subject = Annotated[str | None, Option(metavar="COLUMN", help="The column of --items that names subjects.")]
Views = Annotated[str | None, Option(metavar="A,B", help="Use only these of each item's sequences.")]
ItemDepth = Annotated[int | None, Option(min=1, metavar="N", help="Folder levels that make one item's id.")]
Device = Annotated[str, Option(metavar="auto|cpu|cuda", help="auto picks a GPU for large work.")]
Seed = Annotated[int | None, Option(min=0, metavar="N", help="The same seed gives the same result.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier output.")]


def split_list(text: str | None) -> list[str] | None:
    """The parts of a comma-separated option."""
    return None if text is None else [part.strip() for part in text.split(",") if part.strip()]
