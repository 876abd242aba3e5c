"""`halluc data ...`."""

from pathlib import Path
from typing import Annotated

import typer

from lmms_eval_tasks.errors import HallucError

app = typer.Typer(help="Make and check data sets.", no_args_is_help=True)


@app.command()
def synth(
    out: Annotated[Path, typer.Option(help="A new folder, or one that this command left unfinished.")],
    benchmark: Annotated[str, typer.Option(help="elv_halluc or omnihallu.")] = "elv_halluc",
    videos: Annotated[int, typer.Option(help="elv_halluc: videos in the test split.")] = 12,
    train_videos: Annotated[int, typer.Option(help="elv_halluc: videos in a disjoint training split.")] = 0,
    event_seconds: Annotated[int, typer.Option(help="elv_halluc: the mean length of an event.")] = 6,
    max_events: Annotated[int, typer.Option(help="elv_halluc: videos have from 2 to this many.")] = 10,
    samples: Annotated[int, typer.Option(help="omnihallu: in each direction, split 60/10/30.")] = 40,
    directions: Annotated[str, typer.Option(help="omnihallu.")] = "i2t,v2t,a2t,t2i,t2v,t2a",
    seed: int = 0,
) -> None:
    """Render a synthetic benchmark with exact labels."""
    from datasets_scripts.synthetic import elv_halluc, omnihallu

    if benchmark == "elv_halluc":
        elv_halluc.synthesise(out, videos, train_videos, seed, event_seconds, max_events)
    elif benchmark == "omnihallu":
        omnihallu.synthesise(out, samples, seed, tuple(dict.fromkeys(directions.lower().split(","))))
    else:
        raise HallucError("--benchmark is elv_halluc or omnihallu.")
    print(f"Wrote {out}. Evaluate on it with {benchmark.upper()}_DATA={out} and --tasks {benchmark}.")
