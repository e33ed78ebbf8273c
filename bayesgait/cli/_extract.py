from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bayesgait.cli._console import progress_bars, show_table
from bayesgait.cli._options import Overwrite


def run(
    videos: Annotated[list[Path], Argument(metavar="VIDEO...", help="Videos from a fixed camera.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where to write. More videos can be added later.")],
    frame_rate: Annotated[float, Option(metavar="FPS", help="The one rate that all passes get.")] = 25,
    overwrite: Overwrite = False,
) -> None:
    """Turn videos of one walker at a time into silhouettes.

    Writes DIR/<video>/<pass>/, DIR/index.csv with one row per pass, and a contact sheet for each video.
    """
    from bayesgait.video._extract import extract

    with progress_bars() as progress:
        passes = extract(videos, out, rate=frame_rate, overwrite=overwrite, progress=progress)
    show_table(passes[["item", "direction", "frames", "height_pixels", "speed_heights_per_s"]])
    print(f"\nWrote {out / 'index.csv'}. Check the silhouettes by eye in {out / '*_sheet.png'}.")
