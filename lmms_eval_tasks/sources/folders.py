"""Find a split's table in a data set, and the media that it names."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path, PurePath, PureWindowsPath
from typing import Any

from lmms_eval_tasks.errors import HallucError
from lmms_eval_tasks.files import read_record
from lmms_eval_tasks.sources.hub import Source
from lmms_eval_tasks.sources.index import files_under
from lmms_eval_tasks.sources.tables import TABLE_SUFFIXES

MANIFEST = "halluc.json"
DATASET_FORMAT = 1
_UNFINISHED = ".unfinished"


@contextmanager
def unfinished_until_written(root: Path) -> Iterator[None]:
    """A set that lacks some of its tables would pass for a whole one."""
    (root / _UNFINISHED).touch()
    yield
    (root / _UNFINISHED).unlink()


def is_unfinished(root: Path) -> bool:
    return (root / _UNFINISHED).exists()


def read_manifest(root: Path) -> dict[str, Any]:
    """Empty for a plain folder."""
    if is_unfinished(root):
        raise HallucError(f"{root} is unfinished. Run the command that made it again.")
    return read_record(root / MANIFEST, DATASET_FORMAT)


def is_named(file: PurePath, stems: tuple[str, ...]) -> bool:
    pattern = rf"(?:{'|'.join(map(re.escape, stems))})(?:-00000-of-00001)?"
    return file.suffix.lower() in TABLE_SUFFIXES and bool(re.fullmatch(pattern, file.stem, re.I))


def tables_named(source: Source, stems: tuple[str, ...]) -> list[Path]:
    """In the folder, or else in its `data` subfolder."""
    is_wanted = partial(is_named, stems=stems)
    source.fetch(is_wanted)
    found = (
        [file for file in sorted(folder.glob("*")) if is_wanted(file)] for folder in (source.path, source.path / "data")
    )
    return next(filter(None, found), [])


def find_table(source: Source, stems: tuple[str, ...]) -> Path:
    read_manifest(data_root(source.path))
    if source.path.is_file():
        return source.path
    found = tables_named(source, stems)
    if len(found) > 1:
        raise HallucError(
            f"{source.path} has several tables: {', '.join(f.name for f in found)}. Give the path of one."
        )
    if not found:
        others = [str(file.relative_to(source.path)) for file in islice(files_under(source.path, TABLE_SUFFIXES), 10)]
        raise HallucError(
            f"{source.hub_id or source.path} has no {' or '.join(f'{stem}.jsonl' for stem in stems)} (or .json, .csv, "
            f".parquet). Tables there: {', '.join(others) or 'none'}. To use one of them, give its path."
        )
    return found[0]


def data_root(source: Path) -> Path:
    """The folder that media paths are relative to."""
    if source.is_dir():
        return source
    return source.parent.parent if source.parent.name == "data" and source.suffix == ".parquet" else source.parent


def path_inside(root: Path, relative: str) -> Path:
    path = PureWindowsPath(relative)  # understands both separators, and drives
    if path.anchor or ".." in path.parts or "\0" in relative:
        raise ValueError(f"{relative!r} must be a relative path that stays inside {root}")
    return file_at(root, relative)


def file_at(folder: Path, name: str) -> Path:
    """Whichever system wrote the name: with either separator, and accents composed or not."""
    name = name.replace("\\", "/")
    forms = (folder / unicodedata.normalize(form, name) for form in ("NFC", "NFD"))
    return folder / name if name.isascii() else next(filter(Path.exists, (folder / name, *forms)), folder / name)
