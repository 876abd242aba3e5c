"""One value of a table, as spreadsheets and data frames save it."""

import ast
import json
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any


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
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return parse(cell.strip())
    return cell


def list_in(cell: Any, column: str) -> list[Any]:
    if not isinstance(cell := unpacked(cell), list):
        raise ValueError(f"{column} must be a list")
    return cell
