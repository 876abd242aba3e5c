"""CSV for people to edit in a spreadsheet, in which no cell can run as a formula."""

import csv
import io
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from lmms_eval_tasks.errors import HallucError
from lmms_eval_tasks.files import value_digest, write_json, write_text
from lmms_eval_tasks.sources.tables import Row, read_table

_FORMULA = re.compile(r"'*(?:\s*[=+\-@]|[\t\r])")


def sheet_text(rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(
        [f"'{c}" if isinstance(c, str) and _FORMULA.match(c) else c for c in row] for row in rows
    )
    return text.getvalue()


def _made_from(path: Path) -> Path:
    return path.with_name(f".{path.name}.json")


def is_edited(path: Path) -> bool:
    if not (path.exists() and _made_from(path).exists()):
        return path.exists()
    return json.loads(_made_from(path).read_bytes()) != value_digest(path.read_bytes().decode("utf-8", "replace"))


def write_sheet(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> bool:
    """Whether it wrote. An edited sheet is left alone if it was made from these rows, and is an error if not."""
    text = "\ufeff" + sheet_text([header, *rows])  # without the mark, Excel misreads accents
    made_from = _made_from(path)
    if path.exists() and (not made_from.exists() or json.loads(made_from.read_bytes()) == value_digest(text)):
        return False
    if is_edited(path):
        raise HallucError(
            f"{path} has been edited, but what it was made from has changed. Move it away to get a new one."
        )
    write_text(path, text)
    write_json(made_from, value_digest(text))
    return True


def read_sheet(path: Path, columns: Sequence[str]) -> list[Row]:
    rows = read_table(path, columns[0])
    if missing := [column for column in columns if not any(column in row.cells for row in rows)]:
        raise HallucError(f"{path} has lost the column(s) {', '.join(missing)}.")
    return [
        Row(row.place, row.original, {name: _unguarded(row.cells.get(name, "")) for name in columns}) for row in rows
    ]


def _unguarded(cell: str) -> str:
    return (cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell).strip()
