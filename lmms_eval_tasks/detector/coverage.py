"""How well claims match reference claims. The paper gives no formulas, so these are ours, and need no model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lmms_eval_tasks.detector.pipeline import Detector
from lmms_eval_tasks.detector.wording import content_words
from lmms_eval_tasks.errors import HallucError
from lmms_eval_tasks.sources.cells import snake_case, unpacked
from lmms_eval_tasks.sources.tables import read_table

MIN_OVERLAP = 0.6


def overlap(first: str, second: str) -> float:
    """The F1 of their content words."""
    a, b = content_words(first), content_words(second)
    return 2 * len(a & b) / (len(a) + len(b)) if a or b else 0.0


def coverage_and_redundancy(pairs: Sequence[tuple[Sequence[str], Sequence[str]]]) -> dict[str, float | None]:
    """Over (claims, references) pairs: the share of references matched, and the matching claims for each of those.

    A claim matches only the reference that it overlaps most.
    """
    covered = matching = 0
    for claims, references in pairs:
        best = [max(references, key=lambda reference: overlap(claim, reference), default="") for claim in claims]
        matched = [found for claim, found in zip(claims, best, strict=True) if overlap(claim, found) >= MIN_OVERLAP]
        covered, matching = covered + len(set(matched)), matching + len(matched)
    total = sum(len(set(references)) for _, references in pairs)
    return {"coverage": covered / total if total else None, "redundancy": matching / covered if covered else None}


def measure(detector: Detector, table: Path, text_column: str, claims_column: str, limit: int | None) -> dict[str, Any]:
    texts, references = [], []
    for row in read_table(table, snake_case(text_column))[:limit]:
        text, claims = (row.cells.get(snake_case(column)) for column in (text_column, claims_column))
        if not isinstance(text, str) or not isinstance(claims := unpacked(claims), list | dict):
            raise HallucError(
                f"{table}, {row.place}: no {text_column} and {claims_column} among {', '.join(row.original)}."
            )
        texts.append(text)
        references.append([str(claim.get("text") if isinstance(claim, dict) else claim) for claim in claims])
    found = [
        [claim.text for claim in draft.claims] for draft in detector.claims_in_all([(text, "image") for text in texts])
    ]
    sizes = {"texts": len(texts), "claims": sum(map(len, found)), "reference_claims": sum(map(len, references))}
    return coverage_and_redundancy(list(zip(found, references, strict=True))) | sizes
