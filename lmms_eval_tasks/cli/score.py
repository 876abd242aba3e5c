"""`halluc score`."""

import json
from pathlib import Path
from typing import Annotated

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def score(
    path: Annotated[Path, typer.Argument(help="An answers file, or an lmms-eval output folder.")],
    as_json: AsJson = False,
) -> None:
    """Score an answers file or an lmms-eval output folder."""
    from lmms_eval_tasks.results.runs import find_run
    from lmms_eval_tasks.results.scoring import score_run
    from lmms_eval_tasks.results.terminal import print_scores

    scores = score_run(find_run(path))
    if as_json:
        print(json.dumps(scores, indent=2))
    else:
        print_scores(scores)
