"""`halluc score`, `compare`, `report`, `submit` and `leaderboard`."""

import json
from pathlib import Path
from typing import Annotated

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
RunPath = Annotated[Path, typer.Argument(help="An answers file, or an lmms-eval output folder.")]


def score(path: RunPath, as_json: AsJson = False) -> None:
    """Score an answers file or an lmms-eval output folder."""
    from lmms_eval_tasks.results.scoring import evaluate_path
    from lmms_eval_tasks.results.terminal import print_scores

    scores = evaluate_path(path).scores
    print(json.dumps(scores, indent=2)) if as_json else print_scores(scores)


def compare(first: RunPath, second: RunPath, as_json: AsJson = False) -> None:
    """The paired difference between two runs on the same data: the second minus the first."""
    from lmms_eval_tasks.results.comparison import compare_runs
    from lmms_eval_tasks.results.scoring import evaluate_path
    from lmms_eval_tasks.results.terminal import print_comparison

    comparison = compare_runs(evaluate_path(first), evaluate_path(second))
    print(json.dumps(comparison, indent=2)) if as_json else print_comparison(comparison)


def report(
    paths: Annotated[list[Path], typer.Argument(help="Answers files, or folders that hold runs.")],
    out: Annotated[Path, typer.Option(help="An .html page; or .md, .csv or .tex for the tables alone.")],
    media: Annotated[
        Path | None, typer.Option(help="The media's folder, if it moved or the file is from elsewhere.")
    ] = None,
    failures: Annotated[int, typer.Option(min=0, help="The most failures to show for each run.")] = 100,
    thumbnails: Annotated[bool, typer.Option(help="Show frames, images and sounds.")] = True,
) -> None:
    """Write one self-contained page about one or many runs."""
    from lmms_eval_tasks.results.report import write_report

    write_report(paths, out, media, failures, thumbnails)
    print(f"Wrote {out}")


def submit(
    path: RunPath,
    model: Annotated[str, typer.Option(help="The name to show on the leaderboard.")],
    out: Annotated[Path, typer.Option(help="The folder of submissions.")] = Path("submissions"),
) -> None:
    """Turn a whole run into a leaderboard submission."""
    from lmms_eval_tasks.results.scoring import evaluate_path
    from lmms_eval_tasks.results.submissions import write_submission

    print(f"Wrote {write_submission(evaluate_path(path), model, out)}")


def leaderboard(
    folder: Annotated[Path, typer.Argument(help="The folder of submissions.")],
    out: Annotated[Path, typer.Option(help="The site's folder.")],
) -> None:
    """Rescore every submission from its replies, and build the site."""
    from lmms_eval_tasks.results.leaderboard import build_site

    print(f"Rescored {build_site(folder, out)} submission(s). Wrote {out / 'index.html'}")
