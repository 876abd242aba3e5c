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


def write_sheet(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """An edited sheet is left alone if it was made from these rows, and is an error if it was made from others."""
    text = "\ufeff" + sheet_text([header, *rows])  # without the mark, Excel misreads accents
    made_from = path.with_name(f".{path.name}.json")
    if path.exists():
        before = json.loads(made_from.read_bytes()) if made_from.exists() else None
        if before in (None, value_digest(text)):
            return
        if before != value_digest(path.read_bytes().decode("utf-8", "replace")):
            raise HallucError(
                f"{path} has been edited, but what it was made from has changed. Move it away to get a new one."
            )
    write_text(path, text)
    write_json(made_from, value_digest(text))


def read_sheet(path: Path, columns: Sequence[str]) -> list[Row]:
    rows = read_table(path, columns[0])
    if missing := [column for column in columns if not any(column in row.cells for row in rows)]:
        raise HallucError(f"{path} has lost the column(s) {', '.join(missing)}.")
    return [
        Row(row.place, row.original, {name: _unguarded(row.cells.get(name, "")) for name in columns}) for row in rows
    ]


def _unguarded(cell: str) -> str:
    return (cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell).strip()
