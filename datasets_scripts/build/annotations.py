"""Other people's files about videos: dense captions, and lists of videos to leave out."""

import csv
import json
import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from lmms_eval_tasks.errors import HallucError
from lmms_eval_tasks.sources.cells import snake_case, text_of
from lmms_eval_tasks.sources.index import stem_of
from lmms_eval_tasks.sources.tables import read_table, read_text

Span = tuple[float, float, str]  # start, end and sentence
_YOUTUBE_ID = re.compile(r"(?:[?&]v=|youtu\.be/)([\w-]+)")
_VIDEO_COLUMNS = ("video", "video_id", "url")


def video_id(name: str) -> str:
    """ActivityNet puts v_ before a YouTube id."""
    address = _YOUTUBE_ID.search(name)
    return stem_of(address[1] if address else name.strip()).removeprefix("v_")


def refuse_namesakes(names: Iterable[str], what: str) -> None:
    firsts: dict[str, str] = {}
    for name in names:
        if (first := firsts.setdefault(video_id(name), name)) != name:
            raise HallucError(f"{what} {first} and {name} differ only in folder or suffix, so could swap captions.")


def _json_in(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except ValueError as error:
        raise HallucError(f"{path} is not valid JSON: {error}.") from error


def read_annotations(path: Path) -> tuple[str, dict[str, list[Span]]]:
    """The format's name, and each video's spans."""
    content, found, name = _json_in(path), {}, "its top"
    try:
        is_youcook = "database" in content
        videos = content["database"] if is_youcook else content
        for name, entry in videos.items():
            pairs = (
                [(one["segment"], one["sentence"]) for one in entry["annotations"]]
                if is_youcook
                else zip(entry["timestamps"], entry["sentences"], strict=True)
            )
            found[video_id(name)] = spans = [(float(a), float(b), " ".join(text.split())) for (a, b), text in pairs]
            if not all(math.isfinite(start + end) for start, end, _ in spans):
                raise ValueError("a time is not a number")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise HallucError(
            f"{path} is in neither ActivityNet Captions' nor YouCook2's format: {error!r} at {name}."
        ) from error
    refuse_namesakes(videos, f"In {path},")
    return "YouCook2" if is_youcook else "ActivityNet Captions", found


def read_exclusions(path: Path) -> set[str]:
    """One name, id or address to a line; a JSON list of them; a table with a video column; or an annotation file."""
    if path.suffix.lower() == ".json":
        content = _json_in(path)
        if not isinstance(content, list):
            return set(read_annotations(path)[1])
        if all(map(text_of, content)):
            return {video_id(text_of(name)) for name in content}
    elif path.suffix.lower() not in (".jsonl", ".parquet"):
        lines = [line for line in read_text(path).splitlines() if line.strip()]
        rows = [next(csv.reader([re.sub(r"[;\t]", ",", line)])) for line in lines]
        if not (rows and len(rows[0]) > 1 and set(map(snake_case, rows[0])) & set(_VIDEO_COLUMNS)):
            # The whole line too, since a name may have a comma.
            return {
                video_id(name.strip('" ')) for line, row in zip(lines, rows, strict=True) for name in (line, row[0])
            }
        named = [snake_case(name) for name in rows[0]]
        wanted = [at for at, name in enumerate(named) if name in _VIDEO_COLUMNS or (name and at == 0)]
        return {video_id(row[at]) for row in rows[1:] for at in wanted if len(row) > at}
    table = read_table(path)
    if not (columns := [name for name in _VIDEO_COLUMNS if name in table[0].cells]):
        raise HallucError(f"{path} has no {' or '.join(_VIDEO_COLUMNS)} column.")
    return {video_id(text_of(row.cells.get(column))) for row in table for column in columns}
