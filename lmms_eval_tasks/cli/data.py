"""`halluc data ...`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(help="Make and check data sets.", no_args_is_help=True)


@app.command()
def synth(
    out: Annotated[Path, typer.Option(help="A new folder, or one that this command left unfinished.")],
    videos: Annotated[int, typer.Option(help="Videos in the test split.")] = 9,
    train_videos: Annotated[int, typer.Option(help="Videos in a training split that shares no caption with it.")] = 0,
    event_seconds: Annotated[int, typer.Option(help="The mean length of an event.")] = 6,
    seed: int = 0,
) -> None:
    """Render a synthetic benchmark with exact labels."""
    from datasets_scripts.synthetic.elv_halluc import synthesise

    synthesise(out, videos, train_videos, seed, event_seconds)
    print(f"Wrote {out}. Evaluate on it with ELV_HALLUC_DATA={out} and --tasks elv_halluc.")
