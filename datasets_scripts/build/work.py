"""A build's work folder, where each stage leaves a readable file and says what it dropped."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from lmms_eval_tasks.errors import HallucError
from lmms_eval_tasks.files import check_unused, read_record, write_json, write_jsonl
from lmms_eval_tasks.sources.sheets import is_edited
from lmms_eval_tasks.sources.tables import read_table

WORK_FORMAT = 1


class Work:
    def __init__(self, folder: Path, kind: str) -> None:
        self.folder = folder
        self._dropped: list[dict[str, str]] = []
        self._reported = 0
        if not (record := read_record(folder / "work.json", WORK_FORMAT)):
            check_unused(folder)
            write_json(folder / "work.json", {"format": WORK_FORMAT, "kind": kind})
        elif record.get("kind") != kind:
            raise HallucError(f"{folder} belongs to another kind of build. Choose a new folder.")

    def earlier(self, stage: str) -> list[dict[str, Any]]:
        file = self.folder / f"{stage}.jsonl"
        return [row.original for row in read_table(file, "by")] if file.exists() else []

    def must_stop_for(self, sheets: Sequence[Path], are_new: bool) -> bool:
        """Once for each new sheet, also if the run that wrote it failed before it could say so."""
        told = self.folder / ".stopped"
        stops = are_new or not (told.exists() or any(map(is_edited, sheets)))
        told.touch()
        return stops

    def drop(self, what: str, why: str) -> None:
        self._dropped.append({"what": what, "why": why})

    def finish(self, stage: str, rows: Iterable[Mapping[str, Any]], unit: str) -> None:
        rows, new = list(rows), self._dropped[self._reported :]
        for entry in new:
            entry["stage"] = stage
        self._reported = len(self._dropped)
        write_jsonl(self.folder / f"{stage}.jsonl", rows)
        write_jsonl(self.folder / "dropped.jsonl", self._dropped)
        reasons = "".join(
            f"\n  dropped {count}: {why}" for why, count in Counter(entry["why"] for entry in new).most_common()
        )
        print(f"{stage}: {len(rows)} {unit}{reasons}", file=sys.stderr)
