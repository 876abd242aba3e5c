"""A part's rows in our own format, with stable ids, and with the source's other columns kept."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from datasets_scripts.contents import Part
from lmms_eval_tasks.digests import value_digest
from lmms_eval_tasks.sources.cells import snake_case
from lmms_eval_tasks.sources.index import stem_of
from lmms_eval_tasks.sources.tables import Row


def our_rows(part: Part) -> list[dict[str, Any]]:
    if part.samples:
        return [_joined(known, row, set(known)) for known, row in _samples(part)]
    rows, repeats = [], Counter[str]()
    for known, row, used in _questions_or_pairs(part):
        content = value_digest(known | {"video": stem_of(known["video"])})
        repeats[content] += 1
        name = value_digest([content, repeats[content]])[:16]
        rows.append(_joined({"id": name, **known}, row, used | ({"id"} if row.cells.get("id") == name else set())))
    return rows


def _samples(part: Part) -> Iterator[tuple[dict[str, Any], Row]]:
    for sample in part.samples:
        given = sample.row.cells["claims"]
        others = given if isinstance(given, list) else [{}] * len(sample.claims)
        claims = [
            _joined(asdict(c), Row("", cells, {}), set(asdict(c)))
            for c, cells in zip(sample.claims, others, strict=True)
        ]
        yield (
            {"id": sample.id, "task": sample.task, "media": sample.media, "text": sample.text, "claims": claims},
            sample.row,
        )


def _questions_or_pairs(part: Part) -> Iterator[tuple[dict[str, Any], Row, set[str]]]:
    for pair, row in zip(part.pairs, part.rows, strict=False):
        known = dict(vars(pair))
        yield known, row, {name for name in known if isinstance(row.cells.get(name), str | None)}
    for record in part.records:
        assert part.columns
        known = {name: getattr(record, name) for name in ("video", "question", "ref_answer", "caption_type", "aspect")}
        used = {part.columns.question, part.columns.video, "ref_answer", "caption_type", "aspect", "part_nums"}
        yield known | {"part_nums": record.events}, record.row, used


def _joined(known: dict[str, Any], row: Row, used: set[str]) -> dict[str, Any]:
    joined = dict(known)
    for name, cell in row.original.items():
        if snake_case(name) not in used:
            while (
                snake_case(name) in known
                or (name not in row.original and snake_case(name) in row.cells)
                or name in joined
            ):
                name = f"source_{name}"
            joined[name] = cell
    return joined
