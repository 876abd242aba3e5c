"""Scores as tables for a terminal."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from lmms_eval_tasks.elv_halluc.metrics import HEADLINES
from lmms_eval_tasks.results.status import caveats


def console() -> Console:
    # Names and replies are text, never markup.
    return Console(markup=False, highlight=False, emoji=False)


def table(title: str, first: str, *columns: str) -> Table:
    made = Table(first, title=title, title_justify="left", box=box.SIMPLE_HEAD)
    for column in columns:
        made.add_column(column, justify="right")
    return made


def number(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.2f}"


def print_scores(scores: dict[str, Any]) -> None:
    shown = table(f"{scores['task'] or 'ELV-Halluc'} (%)", "", "Accuracy", "In-video", "Out-video", "SAH Ratio")
    shown.add_row("overall", *(number(scores[name]) for name in HEADLINES))
    for aspect in [name.removesuffix("_sah_ratio") for name in scores if name.endswith("_sah_ratio")]:
        if scores[f"{aspect}_accuracy"] is not None:
            shown.add_row(f"  {aspect}", *(number(scores[f"{aspect}_{name}"]) for name in HEADLINES))
    shown.add_row("authors' substring rule", *(number(scores["authors_rule"][name]) for name in HEADLINES))
    console().print(shown)
    lines = [
        f"Replies: {scores['questions']}; {scores['yes_rate']:.1f}% yes, {scores['unparsed_rate']:.1f}% unparsed, "
        f"{scores['failed_rate']:.1f}% failed; {scores['authors_rule']['replies_read_differently']} read differently "
        "by the substring rule.",
        f"Triplets: {scores['triplets_scored']} scored, {scores['triplets_unscored']} unscored, "
        f"{scores['triplets_partial']} cut short.",
        *caveats(scores),
        f"From {scores['answers']}",
    ]
    print("\n".join(lines))
