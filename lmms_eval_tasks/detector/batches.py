"""Cases from a file or a data set, and their results as rows."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from lmms_eval_tasks.detector.pipeline import checked_modality
from lmms_eval_tasks.detector.trace import Case, Claim, Detection, Judged
from lmms_eval_tasks.errors import HallucError, refuse_problems
from lmms_eval_tasks.omnihallu.metrics import FAILED, UNVERIFIED
from lmms_eval_tasks.omnihallu.protocol import MODALITY
from lmms_eval_tasks.omnihallu.records import Sample, list_in
from lmms_eval_tasks.sources.folders import data_root
from lmms_eval_tasks.sources.tables import Row, read_table


def case_of(sample: Sample, media: Path) -> Case:
    """The labels stay behind."""
    claims = [Claim.model_validate({"text": claim.text, "type": claim.type}) for claim in sample.claims]
    return Case(media, sample.text, claims, sample.modality)


def read_cases(path: Path) -> tuple[list[Row], list[Case]]:
    """Rows with `media` (relative to the file), `text`, and optionally `claims` and `task`."""
    rows, cases, problems = read_table(path, "media"), [], []
    for row in rows:
        try:
            cases.append(_case(row.cells, data_root(path)))
            checked_modality(cases[-1])
        except ValidationError:
            problems.append(f"{row.place}: each claim must be text, or an object with text and optionally a known type")
        except (ValueError, HallucError) as error:
            problems.append(f"{row.place}: {error}")
    refuse_problems(path, problems)
    return rows, cases


def _case(cells: dict[str, Any], folder: Path) -> Case:
    given = list_in(cells["claims"], "claims") if cells.get("claims") else []
    claims = [Claim.model_validate({"text": claim} if isinstance(claim, str) else claim) for claim in given]
    media, text = cells.get("media"), cells.get("text") or " ".join(claim.text for claim in claims)
    if not (media and isinstance(media, str) and isinstance(text, str)):
        raise ValueError("media and text must both be text")
    return Case(folder / media.strip(), text, claims or None, MODALITY.get(str(cells.get("task")).lower()))


def holds_results(path: Path) -> bool:
    with path.open("rb") as file:
        first = file.readline()
    return not first or b'"trace":' in first


def prediction_of(claim: Judged, result: Detection) -> str:
    """A claim that went unjudged because a call failed says nothing about the detector."""
    return FAILED if claim.label == UNVERIFIED and result.failed_calls else claim.label


def trace_of(result: Detection) -> dict[str, Any]:
    return result.model_dump(exclude={"media", "text"})


def result_row(given: dict[str, Any], result: Detection) -> dict[str, Any]:
    """If the input had labelled claims, this is an answers file that `halluc score` reads."""
    claims: Sequence[Any] = given.get("claims") or [
        claim.model_dump(include={"text", "type"}) for claim in result.claims
    ]
    return given | {
        "claims": claims,
        "predictions": [prediction_of(claim, result) for claim in result.claims],
        "confidences": [claim.confidence for claim in result.claims],
        "trace": trace_of(result),
    }
