"""Whether a run's scores are those of the whole benchmark."""

from typing import Any, NamedTuple

from lmms_eval_tasks.replies import RAISE_THE_LIMIT

RATES = ("unparsed_rate", "failed_rate", "cut_off_rate")
MARKS = ("incomplete", "limited", "subset", "contaminated")


class Scope(NamedTuple):
    """What a run could have covered."""

    questions: int | None = None  # whose media were at hand; unknown for a bare answers file
    media_missing: int = 0


def status(scope: Scope, asked: int, unscored: int, partial: int, seen: bool) -> dict[str, Any]:
    return {
        "incomplete": unscored > 0,
        "limited": partial > 0 or asked < (scope.questions or 0),
        "subset": scope.media_missing > 0,
        "contaminated": seen,
        "media_missing": scope.media_missing,
    }


def caveats(scores: dict[str, Any]) -> list[str]:
    notes = []
    if scores["incomplete"]:
        notes.append(
            f"INCOMPLETE: {scores['failed_rate']:.1f}% of replies failed and {scores['cut_off_rate']:.1f}% were "
            "cut off before they answered. They are not the model's answers, so what depends on them is not scored."
            + (" Some of the detector's calls failed." if scores.get("claims_degraded") else "")
            + (f" {RAISE_THE_LIMIT}" if scores["cut_off_rate"] else "")
        )
    if scores.get("invalid_call_rate"):
        notes.append(
            f"{scores['invalid_call_rate']:.1f}% of claims were judged without one of the detector's models, whose "
            "reply was not in the form asked for. The traces say which."
        )
    if scores["limited"]:
        notes.append("LIMITED: only some of the questions were asked.")
    if scores["subset"]:
        notes.append(f"SUBSET: the questions on {scores['media_missing']} missing or unreadable media were left out.")
    if scores["contaminated"]:
        notes.append("CONTAMINATED: this model was trained on some of these media.")
    return notes + [note for note in [scores.get("intervals_withheld")] if note]
