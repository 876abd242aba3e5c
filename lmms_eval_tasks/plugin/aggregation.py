"""lmms-eval asks for each metric apart. These aggregators score once, and save the run's answers on the way."""

from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from loguru import logger

from lmms_eval_tasks.plugin.details import TaskDetails
from lmms_eval_tasks.plugin.exits import exit_on_error
from lmms_eval_tasks.plugin.recording import record_run
from lmms_eval_tasks.runs.status import caveats

Item = tuple[Any, ...]
_BOUNDS = ("_ci_low", "_ci_high")


def with_bounds(names: Sequence[str]) -> list[str]:
    return [f"{name}{suffix}" for name in names for suffix in ("", *_BOUNDS)]


class Aggregation:
    def __init__(
        self,
        metrics: Sequence[str],
        score: Callable[[Sequence[Item]], dict[str, Any]],
        answer_rows: Callable[[list[Any]], list[dict[str, Any]]],
    ) -> None:
        self.metrics = metrics
        self._score = lru_cache(maxsize=1)(score)
        self._answer_rows = answer_rows

    def items(self, doc: Mapping[str, Any], details: TaskDetails, item: Item, answer: Any, data: Any) -> dict[str, Any]:
        """What `process_results` returns. Only the first metric carries the answer, so the sample log holds it once."""
        settings = details.replies[doc["index"]].settings
        whole = {
            "item": item,
            "index": doc["index"],
            "answer": answer,
            "medium": {doc["media"]: {"path": doc["media_path"], "seconds": doc.get("seconds")}},
            "run": {"task": details.name, "data": data, "generation": details.generation, "settings": settings},
        }
        return {self.metrics[0]: whole} | dict.fromkeys(self.metrics[1:], item)

    def aggregator(self, name: str) -> Callable[..., float | None]:
        if name not in self.metrics:
            raise AttributeError(name)
        return self._record_and_score if name == self.metrics[0] else lambda items: self._value(name, items)

    def _record_and_score(self, wholes: list[dict[str, Any]], args: Namespace | None = None) -> float | None:
        items = tuple(whole["item"] for whole in wholes)
        with exit_on_error():
            ordered = [whole for _, whole in sorted({whole["index"]: whole for whole in wholes}.items())]
            media = {name: medium for whole in ordered for name, medium in whole["medium"].items()}
            record_run(args, ordered[0]["run"] | {"media": media}, self._answer_rows([w["answer"] for w in ordered]))
            for caveat in caveats(self._score(items)):
                logger.warning("{}: {}", ordered[0]["run"]["task"], caveat)
        return self._value(self.metrics[0], items)

    def _value(self, name: str, items: Sequence[Item]) -> float | None:
        with exit_on_error():
            scores = self._score(tuple(items))
        for side, suffix in enumerate(_BOUNDS):
            if name.endswith(suffix):
                interval = scores["intervals"][name.removesuffix(suffix)]
                return interval and interval[side]
        value = scores[name]
        return int(value) if isinstance(value, bool) else value
