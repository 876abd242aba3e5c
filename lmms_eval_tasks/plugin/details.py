"""What is known about a reply besides its text, on its way from a wrapper to a task's hooks."""

from dataclasses import dataclass
from typing import Any

from lmms_eval.api.instance import TokenCounts


@dataclass
class ReplyDetails(TokenCounts):
    """lmms-eval keeps each reply's TokenCounts object, so our wrappers put the rest there too."""

    hit_limit: bool = False
    logprobs: dict[str, float] | None = None
    settings: dict[str, Any] | None = None  # stock wrappers reveal none


@dataclass(frozen=True)
class TaskDetails:
    name: str
    generation: dict[str, Any]
    replies: dict[int, ReplyDetails]  # by doc_id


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
    return TaskDetails(task.config.task, generation, replies)
