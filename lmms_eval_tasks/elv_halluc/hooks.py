"""The functions that the task YAMLs name."""

import json
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from datasets import Dataset

from lmms_eval_tasks.elv_halluc.aggregators import METRICS, RECORDED_WITH
from lmms_eval_tasks.elv_halluc.answers import mark_of, reply_cells
from lmms_eval_tasks.elv_halluc.dataset import Benchmark
from lmms_eval_tasks.elv_halluc.records import fingerprint
from lmms_eval_tasks.elv_halluc.variants import LOADERS
from lmms_eval_tasks.plugin.details import TaskDetails
from lmms_eval_tasks.plugin.exits import exit_on_error

Doc = dict[str, Any]


def _docs(benchmark: Benchmark) -> Dataset:
    at_hand = [record for record in benchmark.records if record.video in benchmark.videos]
    data = {
        "path": str(benchmark.source.path),
        "hub_id": benchmark.source.hub_id,
        "revision": benchmark.source.revision,
        "fingerprint": fingerprint(benchmark.records),
        "columns": asdict(benchmark.columns),
        "questions": len(benchmark.records),
        "questions_at_hand": len(at_hand),
        "media_missing": len(benchmark.left_out),
    }
    # Rows travel as JSON, because their columns may hold anything.
    return Dataset.from_list(
        [
            {
                "index": index,
                "triplet": record.triplet,
                "video": record.video,
                "video_path": str(benchmark.videos[record.video].path),
                "seconds": benchmark.videos[record.video].seconds,
                "question": record.question,
                "ref_answer": record.ref_answer,
                "caption_type": record.caption_type,
                "aspect": record.aspect,
                "row": json.dumps(record.row.original, default=str),
                "data": json.dumps(data),
            }
            for index, record in enumerate(at_hand)
        ]
    )


def _loader(task: str) -> Callable[[Dataset], Dataset]:
    def load_docs(_placeholder: Dataset) -> Dataset:
        with exit_on_error():
            return _docs(LOADERS[task]())

    return load_docs


load_docs = _loader("elv_halluc")
load_synthetic_docs = _loader("elv_halluc_synthetic")


def doc_to_visual(doc: Doc) -> list[str]:
    return [doc["video_path"]]


def doc_to_messages(doc: Doc) -> list[dict[str, Any]]:
    videos = [{"type": "video", "url": path} for path in doc_to_visual(doc)]
    return [{"role": "user", "content": [*videos, {"type": "text", "text": doc["question"]}]}]


def process_results(doc: Doc, results: list[str], details: TaskDetails) -> dict[str, Any]:
    reply = details.replies[doc["index"]]
    cells = reply_cells(results[0], reply.hit_limit, reply.logprobs)
    data = json.loads(doc["data"])
    mark = mark_of(doc["triplet"], doc["video"], doc["aspect"], doc["caption_type"], cells)
    item = (*mark, data["questions_at_hand"], data["media_missing"])
    whole = {
        "item": item,
        "index": doc["index"],
        "answer": json.loads(doc["row"]) | cells | {"triplet_id": doc["triplet"]},
        "medium": {doc["video"]: {"path": doc["video_path"], "seconds": doc["seconds"]}},
        "run": {"task": details.name, "data": data, "generation": details.generation, "settings": reply.settings},
    }
    return {RECORDED_WITH: whole} | {name: item for name in METRICS if name != RECORDED_WITH}
