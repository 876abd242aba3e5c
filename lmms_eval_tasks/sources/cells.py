"""One value of a table, as spreadsheets and data frames save it."""

import ast
import json
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

_ITEM = re.compile(
    r"""array(?=\() | ,\s*dtype=\w+
    | ( '(?:[^'\\]|\\.)*+'? | "(?:[^"\\]|\\.)*+"? | [\w.]+ | [\]})] ) ( \s+(?=['"\w\[{-]) )?""",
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
    return ast.literal_eval(
        _ITEM.sub(lambda found: {None: "", "nan": "None"}.get(found[1], found[1]) + "," * bool(found[2]), text)
    )


def list_in(cell: Any, column: str) -> list[Any]:
    if not isinstance(cell := unpacked(cell), list):
        raise ValueError(f"{column} must be a list")
    return cell
