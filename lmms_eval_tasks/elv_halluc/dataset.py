"""Load the benchmark and check every row and video, before any question is asked."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from loguru import logger

from lmms_eval_tasks.elv_halluc.protocol import ASPECTS
from lmms_eval_tasks.elv_halluc.records import KEY_COLUMN, Columns, Record, find_columns, read_records
from lmms_eval_tasks.errors import HallucError, MediaError, bullet_list
from lmms_eval_tasks.media.timeline import check_video
from lmms_eval_tasks.sources.archives import ARCHIVE_SUFFIXES, unpack_videos
from lmms_eval_tasks.sources.folders import data_root, find_table
from lmms_eval_tasks.sources.hub import Source, locate
from lmms_eval_tasks.sources.index import VIDEO_SUFFIXES, VideoIndex, files_under
from lmms_eval_tasks.sources.tables import TABLE_SUFFIXES, Row, read_table

OFFICIAL_DATA = "HLSv/ELV-Halluc"
TABLE_STEMS = ("ELV_Halluc", "test")
VIDEO_FILES = (*VIDEO_SUFFIXES, *ARCHIVE_SUFFIXES)


@dataclass(frozen=True)
class VideoFile:
    path: Path
    seconds: float


@dataclass(frozen=True)
class Benchmark:
    source: Source
    columns: Columns
    records: list[Record]  # all of them, also those whose video is left out
    videos: dict[str, VideoFile]
    left_out: list[str]


def load_from_environment() -> Benchmark:
    subset = os.environ.get("ELV_HALLUC_SUBSET", "").lower() in ("1", "true", "yes")
    try:
        return load(os.environ.get("ELV_HALLUC_DATA", OFFICIAL_DATA), os.environ.get("ELV_HALLUC_VIDEOS"), subset)
    except HallucError as error:
        if "ELV_HALLUC_DATA" in os.environ:
            raise
        raise HallucError(f"{error}\nTo use a local copy, set ELV_HALLUC_DATA to its folder.") from error


def load(data: str, videos: str | None = None, allow_subset: bool = False) -> Benchmark:
    source = locate(data, TABLE_SUFFIXES if videos else (*TABLE_SUFFIXES, *VIDEO_FILES))
    table = find_table(source.path, TABLE_STEMS)
    rows = read_table(table, KEY_COLUMN)
    root = locate(videos, VIDEO_FILES).path if videos else data_root(source.path)
    columns, records, files = _match_videos(table, rows, root)

    names = list(dict.fromkeys(record.video for record in records))
    with ThreadPoolExecutor(8) as pool:
        checked = dict(zip(names, pool.map(lambda name: _checked(name, files.get(name)), names), strict=True))
    usable = {name: video for name, video in checked.items() if isinstance(video, VideoFile)}
    problems = [problem for problem in checked.values() if isinstance(problem, str)]
    if problems:
        summary = f"{len(problems)} of the {len(names)} videos in {table} cannot be used:\n{bullet_list(problems)}"
        if not (allow_subset and usable):
            raise HallucError(
                f"{summary}\nPut them under {root} (loose, in subfolders, or in zip or tar archives), or set "
                "ELV_HALLUC_VIDEOS to the folder that has them. To run on the rest, set ELV_HALLUC_SUBSET=1; "
                "the run is then marked as a subset."
            )
        logger.warning("Running on a subset. {}", summary)
    _warn_of_oddities(records, usable)
    return Benchmark(source, columns, records, usable, [name for name in names if name not in usable])


def _match_videos(table: Path, rows: Sequence[Row], root: Path) -> tuple[Columns, list[Record], dict[str, Path]]:
    """Archives are unpacked only if the loose files are not enough."""
    archives = [root] if root.is_file() else list(files_under(root, ARCHIVE_SUFFIXES))
    loose = VideoIndex([root])
    try:
        columns = find_columns(table, rows, loose)
    except HallucError:
        if not archives:
            raise
    else:
        records = read_records(table, rows, columns)
        names = {record.video for record in records}
        if len(files := loose.resolve(names)) == len(names) or not archives:
            return columns, records, files
    unpacked = [unpack_videos(archive) for archive in archives]
    index = VideoIndex([root, *unpacked])
    columns = find_columns(table, rows, index)
    records = read_records(table, rows, columns)
    return columns, records, index.resolve({record.video for record in records})


def _checked(name: str, file: Path | None) -> VideoFile | str:
    if file is None:
        return f"{name}: no such file"
    try:
        return VideoFile(file, check_video(file))
    except MediaError as error:
        return str(error)


def _warn_of_oddities(records: Sequence[Record], videos: dict[str, VideoFile]) -> None:
    if others := sorted({record.aspect for record in records} - set(ASPECTS)):
        logger.warning(f"Aspects {others} are not the paper's. They count overall; `halluc score` shows each.")
    late = {r.video for r in records if r.video in videos and r.span[0] > videos[r.video].seconds}
    if late:
        logger.warning(
            "Captions start after the end of these videos. Are they the right files?\n{}", bullet_list(sorted(late))
        )
