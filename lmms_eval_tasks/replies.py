"""Read a model's reply as yes, no, neither, or a wrapper's failure."""

import re
from typing import Literal, NamedTuple

Verdict = Literal["yes", "no", "unparsed", "failed"]

# Raised whenever a reply would be read differently.
PARSER_VERSION = 1
RAISE_THE_LIMIT = "Give the model more room with --gen_kwargs max_new_tokens=8192, or more."

_FAILURE = re.compile(r"\[LMMS_EVAL_(?:REQUEST_FAILED|BUDGET_EXCEEDED)|Video .* can not load, check the source", re.S)
# The stock Gemini wrapper reports a thought that used up the limit as a safety block.
_SPENT_THINKING = re.compile(r"\[SAFETY_BLOCKED:.{0,300}(?:MAX_TOKENS|(?:finish_reason=| is )2\b)", re.S)
_THOUGHT_END = re.compile(r"</(?:think|analysis)>")
_THOUGHT_START = re.compile(r"<(?:think|analysis)>")
_DECORATION = re.compile(r"[*_`#\"'“”‘’()\[\]{}$>]|\\text(?:bf)?")  # noqa: RUF001
_TAGGED = re.compile(r"<answer>([^<]{0,200})|\\boxed\{(.{0,40})|<\|begin_of_box\|>([^<]{0,200})", re.S)
# "No" also starts "No one is there" and "No. 29", which answer nothing.
_YES_OR_NO = (
    r"(yes|no)(?![\w-])(?! ?(?:/|or\b|and\b) ?(?:yes|no)\b)"
    r"(?:(?<=yes)|(?!\. ?\d+(?![\d:]))(?! +(?!(?:i|the|it|its|this|that|there|he|she|they|because|since|as)\b)\w))"
)
_LEADING = re.compile(rf"\W{{0,20}}(?:assistant: ?)?{_YES_OR_NO}")
_DECLARED = re.compile(
    rf"\b(?:answer|verdict|conclusion)(?: is| would be)? ?[:=-]?\s{{0,5}}{_YES_OR_NO}(?! ?(?:\?|if\b))"
)
_CONDITIONAL = re.compile(r"\b(?:if|unless|otherwise|had)\b[^.!?\n]*")
_CLOSING = re.compile(r"(?:\n|[.!?:] )\s{0,5}(?:(?:so|thus|therefore|hence),? )?(yes|no)[.!]?$")


class Reading(NamedTuple):
    verdict: Verdict
    cut_off: bool = False  # the token limit ended it before it answered


def is_failure(reply: str) -> bool:
    return not reply.strip() or bool(_FAILURE.match(reply.lstrip()))


def after_thought(reply: str) -> str | None:
    """None if the thought never ends."""
    spoken = _THOUGHT_END.split(reply)[-1]
    return None if _THOUGHT_START.search(spoken) or _SPENT_THINKING.match(reply) else spoken


def read_reply(reply: str, hit_limit: bool = False) -> Reading:
    if is_failure(reply):
        return Reading("failed", cut_off=hit_limit)
    spoken = after_thought(reply)
    # Some templates write the opening tag themselves, so a reply that was cut may be all thought.
    if spoken is None or (hit_limit and spoken == reply and not _opens_with_answer(spoken.lower())):
        return Reading("unparsed", cut_off=True)
    word = _answer_in(spoken.lower(), ended=not hit_limit)
    if word is None:
        return Reading("unparsed", cut_off=hit_limit)
    return Reading("yes" if word == "yes" else "no")


def _opens_with_answer(spoken: str) -> bool:
    plain = _DECORATION.sub("", spoken).strip().removeprefix("the ").removeprefix("final ")
    return bool(_TAGGED.match(spoken.lstrip()) or _LEADING.match(plain) or _DECLARED.match(plain))


def _answer_in(spoken: str, ended: bool) -> str | None:
    """A marked answer outranks a declared one, which outranks the first or last word."""
    if tags := _TAGGED.findall(spoken):
        spoken = "".join(tags[-1])
    plain = _DECORATION.sub("", spoken).strip()
    leading = _LEADING.match(plain)
    # "No. If it were blue, the answer would be yes" has answered already.
    if declared := _DECLARED.findall(_CONDITIONAL.sub("if", plain) if leading else plain):
        return declared[-1]
    matches = [leading, _CLOSING.search(plain) if ended else None]
    words = {match[1] for match in matches if match}
    return words.pop() if len(words) == 1 else None


def read_by_substring(reply: str) -> Verdict:
    """The rule in ELV-Halluc's own script, under which "eyes" is a yes and "cannot" a no."""
    lowered = reply.lower()
    return "yes" if "yes" in lowered else "no" if "no" in lowered else "unparsed"
