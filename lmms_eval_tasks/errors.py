"""Errors that a user can act on. They are shown as a message, never as a traceback."""

from collections.abc import Sequence

MAX_LISTED = 20


class HallucError(Exception):
    """Bad input or settings; the message names the cause and the fix."""


class MediaError(HallucError):
    """One medium cannot be read. Questions about other media can still be answered."""


def bullet_list(lines: Sequence[str]) -> str:
    shown = [f"  - {line}" for line in lines[:MAX_LISTED]]
    if len(lines) > MAX_LISTED:
        shown.append(f"  ... and {len(lines) - MAX_LISTED} more")
    return "\n".join(shown)


def refuse_problems(source: object, problems: Sequence[str], advice: str = "") -> None:
    if problems:
        raise HallucError(f"{source} has {len(problems)} problem(s):\n{bullet_list(problems)}\n{advice}".rstrip())
