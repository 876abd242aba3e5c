"""Score a run from its replies."""

from typing import Any

from lmms_eval_tasks.elv_halluc.answers import read_answers, score_answers
from lmms_eval_tasks.results.runs import Run


def score_run(run: Run) -> dict[str, Any]:
    return score_answers(read_answers(run), run.scope) | {"task": run.info.get("task"), "answers": str(run.answers)}
