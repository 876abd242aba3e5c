"""ELV-Halluc's scores, in percent. The task's aggregators and `halluc score` both call `score`."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from lmms_eval_tasks.elv_halluc.protocol import ASPECTS, CAPTION_TYPES
from lmms_eval_tasks.errors import HallucError
from lmms_eval_tasks.replies import RAISE_THE_LIMIT, Verdict

HEADLINES = ("accuracy", "in_accuracy", "out_accuracy", "sah_ratio")


class Mark(NamedTuple):
    """One reply, read."""

    triplet: int
    video: str
    aspect: str
    caption_type: str
    verdict: Verdict
    cut_off: bool = False
    margin: float | None = None  # log P(Yes) - log P(No)


class Triplet(NamedTuple):
    true: Mark
    in_video: Mark
    out_video: Mark

    @property
    def is_scored(self) -> bool:
        return not any(mark.verdict == "failed" or mark.cut_off for mark in self)

    def is_right(self, altered: Mark) -> bool:
        return self.true.verdict == "yes" and altered.verdict == "no"


def join(marks: Iterable[Mark]) -> tuple[list[Triplet], int]:
    """Whole triplets, whatever the order of the marks, and the number that lack a row."""
    by_id: dict[int, dict[str, Mark]] = defaultdict(dict)
    for mark in marks:
        by_id[mark.triplet][mark.caption_type] = mark
    whole = [Triplet(*(found[kind] for kind in CAPTION_TYPES)) for _, found in sorted(by_id.items()) if len(found) == 3]
    return whole, len(by_id) - len(whole)


def headline_scores(triplets: Sequence[Triplet]) -> dict[str, float | None]:
    if not triplets:
        return dict.fromkeys(HEADLINES)
    count = len(triplets)
    right_in = sum(triplet.is_right(triplet.in_video) for triplet in triplets)
    right_out = sum(triplet.is_right(triplet.out_video) for triplet in triplets)
    return {
        "accuracy": 50 * (right_in + right_out) / count,
        "in_accuracy": 100 * right_in / count,
        "out_accuracy": 100 * right_out / count,
        "sah_ratio": 100 * (right_out - right_in) / (count - right_in) if right_in < count else None,
    }


def score(marks: Iterable[Mark]) -> dict[str, Any]:
    """None stands for undefined."""
    unique = list({(mark.triplet, mark.caption_type): mark for mark in marks}.values())
    whole, partial = join(unique)
    scored = [triplet for triplet in whole if triplet.is_scored]
    verdicts = Counter(mark.verdict for mark in unique)
    cut_off = sum(mark.cut_off for mark in unique)
    if not any(mark.verdict in ("yes", "no") for triplet in scored for mark in triplet):
        raise HallucError(
            f"No usable answer, so no score. Of {len(unique)} replies, {verdicts['failed']} failed and "
            f"{verdicts['unparsed']} say neither yes nor no; {len(whole)} triplets are whole."
            + (f" {cut_off} replies were cut off. {RAISE_THE_LIMIT}" if cut_off else "")
        )
    scores: dict[str, Any] = headline_scores(scored)
    for aspect in dict.fromkeys([*ASPECTS, *sorted({triplet.true.aspect for triplet in scored})]):
        part = headline_scores([triplet for triplet in scored if triplet.true.aspect == aspect])
        scores |= {f"{aspect}_{name}": value for name, value in part.items()}
    return scores | {
        "yes_rate": 100 * verdicts["yes"] / len(unique),
        "unparsed_rate": 100 * verdicts["unparsed"] / len(unique),
        "failed_rate": 100 * verdicts["failed"] / len(unique),
        "cut_off_rate": 100 * cut_off / len(unique),
        "questions": len(unique),
        "triplets_scored": len(scored),
        "triplets_unscored": len(whole) - len(scored),
        "triplets_partial": partial,
    }
