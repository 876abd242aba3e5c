"""What the detector is given, and the whole record of what it did."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, computed_field

TRACE_FORMAT = 1
ClaimType = Literal["object", "attribute", "relation", "event"]


class Claim(BaseModel):
    text: str = Field(min_length=1)
    type: ClaimType | None = None
    question: str | None = None  # for video: a yes-or-no question to which Yes means that the claim holds
    start: float | None = Field(default=None, ge=0, allow_inf_nan=False)  # the seconds that it concerns
    end: float | None = Field(default=None, ge=0, allow_inf_nan=False)


@dataclass(frozen=True)
class Case:
    media: Path
    text: str
    claims: Sequence[Claim] | None = None  # given claims are used as they are
    modality: str | None = None  # by default, from the file's suffix


class Opinion(BaseModel):
    expert: str
    verdict: str  # a label, "abstain" or "failed"; only labels are votes
    evidence: str = ""
    confidence: float | None = None


class Call(BaseModel):
    role: str
    model: str
    seconds: float
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None  # dollars, if the model has prices
    error: str | None = None  # no reply came
    invalid: bool = False  # a reply came, but not in the form that was asked for


class Judged(Claim):
    label: str = "unverified"
    confidence: float | None = None
    rationale: str = ""
    decided_by: str | None = None
    vote: str | None = None  # a label, or "tie"
    opinions: list[Opinion] = []
    verifier: dict[str, float] | None = None


class Detection(BaseModel):
    format: int = TRACE_FORMAT
    media: str
    modality: str
    text: str
    claims: list[Judged]
    notes: dict[str, str] = {}  # evidence about the whole medium, such as a transcript
    calls: list[Call] = []
    used_experts: bool = True
    seconds: float = 0.0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def failed_calls(self) -> int:
        return sum(call.error is not None for call in self.calls)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def invalid_calls(self) -> int:
        return sum(call.invalid for call in self.calls)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def tokens(self) -> int:
        return sum(call.input_tokens + call.output_tokens for call in self.calls)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def cost(self) -> float | None:
        """None if a served model has no prices."""
        costs = [call.cost for call in self.calls]
        return None if None in costs else sum(filter(None, costs))
