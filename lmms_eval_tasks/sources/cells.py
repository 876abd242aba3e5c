"""One value of a table, as spreadsheets and data frames save it."""

import ast
import json
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

_PRINTED = re.compile(
    r"""array(?=\() | ,\s*dtype=\w+  # what NumPy wraps around a nested array
    | (?P<value> '(?:[^'\\]|\\.)*+'? | "(?:[^"\\]|\\.)*+"? | [\w.]+ | [\]})] )
      (?P<gap> \s+(?=['"\w\[{-]) )?  # before another value, where a comma belongs
    """,
    re.VERBOSE,
)


@lru_cache(maxsize=4096)
def snake_case(name: str) -> str:
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).strip("_").lower()


def is_true(cell: Any) -> bool:
    return str(cell).strip().lower() in ("true", "1", "1.0")


def text_of(cell: Any) -> str:
    """Empty unless it is text or a whole number, which a column with gaps turns into a float."""
    if isinstance(cell, str):
        return cell
    return str(int(cell)) if type(cell) is int or (isinstance(cell, float) and cell.is_integer()) else ""


def unpacked(cell: Any) -> Any:
    """CSV holds a list or a mapping as text: JSON, or Python's notation if pandas wrote it."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        for parse in (json.loads, _python_value):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return parse(cell.strip())
    return cell


def _python_value(text: str) -> Any:
    """NumPy prints an array without commas, and Python would join its strings into one."""
    return ast.literal_eval(_PRINTED.sub(_as_python, text))


def _as_python(found: re.Match[str]) -> str:
    value = "None" if found["value"] == "nan" else found["value"] or ""
    return f"{value}," if found["gap"] else value


def list_in(cell: Any, column: str) -> list[Any]:
    if not isinstance(cell := unpacked(cell), list):
        raise ValueError(f"{column} must be a list")
    return cell
