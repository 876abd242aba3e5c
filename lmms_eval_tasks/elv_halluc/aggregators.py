"""One aggregator for each metric, as attributes of this module. All read the same `score_marks` result."""

from argparse import Namespace
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from loguru import logger

from lmms_eval_tasks.elv_halluc.answers import score_marks
from lmms_eval_tasks.elv_halluc.metrics import HEADLINES, Mark
from lmms_eval_tasks.elv_halluc.protocol import ASPECTS
from lmms_eval_tasks.plugin.exits import exit_on_error
from lmms_eval_tasks.plugin.recording import record_run
from lmms_eval_tasks.results.status import MARKS, Scope, caveats

METRICS = (
    *HEADLINES,
    *(f"{aspect}_{name}" for aspect in ASPECTS for name in HEADLINES),
    *("yes_rate", "unparsed_rate", "failed_rate", "cut_off_rate"),
    *("triplets_scored", "triplets_unscored", "triplets_partial"),
    *MARKS,
)
# This metric's items also carry the rows, so that the sample log holds each once.
RECORDED_WITH = "accuracy"


@lru_cache(maxsize=1)
def _scores(items: tuple[tuple[Any, ...], ...]) -> dict[str, Any]:
    return score_marks((Mark(*item[:-2]) for item in items), Scope(*items[0][-2:]))


def accuracy(wholes: list[dict[str, Any]], args: Namespace | None = None) -> float:
    with exit_on_error():
        ordered = [whole for _, whole in sorted({whole["index"]: whole for whole in wholes}.items())]
        media = {name: medium for whole in ordered for name, medium in whole["medium"].items()}
        record_run(args, ordered[0]["run"] | {"media": media}, [whole["answer"] for whole in ordered])
        scores = _scores(tuple(whole["item"] for whole in wholes))
        for caveat in caveats(scores):
            logger.warning(caveat)
        return scores["accuracy"]


def __getattr__(name: str) -> Callable[[list[tuple[Any, ...]]], float | None]:
    if name not in METRICS:
        raise AttributeError(name)

    def aggregate(items: list[tuple[Any, ...]]) -> float | None:
        with exit_on_error():
            value = _scores(tuple(items))[name]
        return int(value) if isinstance(value, bool) else value

    return aggregate
