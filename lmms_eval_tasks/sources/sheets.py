"""CSV for people to edit in a spreadsheet, in which no cell can run as a formula."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from lmms_eval_tasks.digests import value_digest
from lmms_eval_tasks.errors import HallucError
from lmms_eval_tasks.files import write_json, write_text
from lmms_eval_tasks.sources.cells import text_of
from lmms_eval_tasks.sources.index import composed
from lmms_eval_tasks.sources.tables import WORKBOOK_SUFFIXES, Row, read_each, read_table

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
    # In this order, an interruption cannot leave a sheet that looks edited.
    path.unlink(missing_ok=True)
    write_json(made_from, value_digest(text))
    write_text(path, text)
    return True


def read_sheet(path: Path, columns: Sequence[str]) -> list[Row]:
    for workbook in map(path.with_suffix, WORKBOOK_SUFFIXES):
        if workbook.exists() and workbook.stat().st_mtime > path.stat().st_mtime:
            raise HallucError(f"{workbook} is newer than {path}, which is the one that is read. Save it as that CSV.")
    rows = read_table(path, *columns)
    if missing := [column for column in columns if not any(column in row.cells for row in rows)]:
        raise HallucError(f"{path} has lost the column(s) {', '.join(missing)}.")
    return [
        Row(row.place, row.original, {name: _unguarded(text_of(row.cells.get(name))) for name in columns})
        for row in rows
    ]


def read_mapping(path: Path, key: str, value: str, key_of: Callable[[str], str] = str) -> dict[str, str]:
    found: dict[str, str] = {}

    def add(row: Row) -> None:
        if found.setdefault(key_of(row.cells[key].removesuffix(".0")), row.cells[value]) != row.cells[value]:
            raise ValueError(f"{row.cells[key]!r} has another {value} above")

    read_each(path, read_sheet(path, (key, value)), add)
    return found


def _unguarded(cell: str) -> str:
    return composed(cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell).strip()
