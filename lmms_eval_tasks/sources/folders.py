"""Find a split's table in a data folder."""

import re
from pathlib import Path

from lmms_eval_tasks.errors import HallucError
from lmms_eval_tasks.sources.index import files_under
from lmms_eval_tasks.sources.tables import TABLE_SUFFIXES


def find_table(source: Path, stems: tuple[str, ...]) -> Path:
    """The one table with one of these names, in the folder or else in its `data` subfolder."""
    if source.is_file():
        return source
    wanted = re.compile(rf"(?:{'|'.join(map(re.escape, stems))})(?:-00000-of-00001)?", re.I)
    for folder in (source, source / "data"):
        tables = [file for file in sorted(folder.glob("*")) if file.suffix.lower() in TABLE_SUFFIXES]
        if len(found := [table for table in tables if wanted.fullmatch(table.stem)]) > 1:
            raise HallucError(f"{folder} has several tables: {', '.join(f.name for f in found)}. Give the path of one.")
        if found:
            return found[0]
    others = [
        str(file.relative_to(source)) for file, _ in zip(files_under(source, TABLE_SUFFIXES), range(10), strict=False)
    ]
    raise HallucError(
        f"{source} has no {' or '.join(f'{stem}.jsonl' for stem in stems)} (or .json, .csv, .parquet). "
        f"Tables there: {', '.join(others) or 'none'}. To use one of them, give its path."
    )


def data_root(source: Path) -> Path:
    """The folder that media paths are relative to."""
    if source.is_dir():
        return source
    return source.parent.parent if source.parent.name == "data" else source.parent
