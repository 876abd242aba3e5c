"""What is known about a reply besides its text, on its way from a wrapper to a task's hooks."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lmms_eval.api.instance import TokenCounts
from lmms_eval.utils import simple_parse_args_string

from lmms_eval_tasks.engine.adapters import ids_seen_by, medium_ids


@dataclass
class ReplyDetails(TokenCounts):
    """lmms-eval keeps each reply's TokenCounts object, so our wrappers put the rest there too."""

    hit_limit: bool = False
    logprobs: dict[str, float] | None = None
    settings: dict[str, Any] | None = None  # stock wrappers reveal none
    trace: dict[str, Any] | None = None  # the detector's
    weights: Sequence[str] = ()  # those that `settings` does not name at its top level


@dataclass(frozen=True)
class TaskDetails:
    name: str
    generation: dict[str, Any]
    replies: dict[int, ReplyDetails]  # by doc_id
    seen: frozenset[str]  # the media that the model was trained on
    wrapper: str | None = None
    force_simple: bool = False

    def was_trained_on(self, media: str | None, text: str) -> bool:
        return bool(self.seen and media and self.seen & medium_ids(Path(media), text))


def task_details(task: Any) -> TaskDetails:
    generation = dict(task.config.generation_kwargs)
    limit = generation.get("max_new_tokens")
    replies = {}
    for request in task.instances:
        counts = request.token_counts[0] if request.token_counts else None
        if not isinstance(counts, ReplyDetails):
            used = counts.output_tokens if counts else None
            counts = ReplyDetails(hit_limit=bool(used and limit and used >= limit))
        replies[request.doc_id] = counts
    given = getattr(task.args, "model_args", "")
    named = simple_parse_args_string(given) if isinstance(given, str) else given
    first = next(iter(replies.values()))
    settings = first.settings or {}
    weights = [named.get("pretrained"), settings.get("adapter"), *first.weights]
    if "base_url" not in settings or Path(settings["model"]).is_dir():
        weights.append(settings.get("model"))
    seen = ids_seen_by({str(name) for name in weights if name})
    wrapper, force_simple = getattr(task.args, "model", None), getattr(task.args, "force_simple", False)
    return TaskDetails(task.config.task, generation, replies, seen, wrapper, force_simple)
