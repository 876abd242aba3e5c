"""Where two sequences of words or tokens part."""

from collections.abc import Iterable
from itertools import takewhile
from operator import eq


def shared_length(first: Iterable[object], second: Iterable[object]) -> int:
    return sum(takewhile(bool, map(eq, first, second)))
