"""Unpack the videos in a zip or tar archive into the cache, safely and resumably."""

import lzma
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import IO, Any

from tqdm import tqdm

from lmms_eval_tasks.digests import value_digest
from lmms_eval_tasks.errors import HallucError
from lmms_eval_tasks.files import atomic_path, cache_dir, sole_writer
from lmms_eval_tasks.sources.index import VIDEO_SUFFIXES, is_hidden

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
MAX_MEMBERS = 1_000_000
# Video is already compressed, so an honest archive barely grows.
MAX_GROWTH = 100
MIN_ALLOWANCE_BYTES = 1024**3

_UNREADABLE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, RuntimeError, OSError)


def unpack_videos(archive: Path) -> Path:
    stat = archive.stat()
    folder = cache_dir() / "unpacked" / value_digest([str(archive.resolve()), stat.st_size, stat.st_mtime_ns])
    finished = folder / ".finished"
    if finished.exists():
        return folder
    with sole_writer(folder):
        if not finished.exists():
            try:
                _unpack(archive, folder, allowance=max(MAX_GROWTH * stat.st_size, MIN_ALLOWANCE_BYTES))
            except _UNREADABLE as error:
                raise HallucError(
                    f"Cannot unpack {archive} into {folder}: {error}. "
                    "If the archive is damaged, download it again; HALLUC_CACHE moves the cache."
                ) from error
            finished.touch()
    return folder


def _unpack(archive: Path, folder: Path, allowance: int) -> None:
    members = tqdm(_regular_files(archive), desc=f"Unpacking {archive.name}", unit=" files")
    for count, (name, size, open_member) in enumerate(members, 1):
        member = PureWindowsPath(name)  # understands both separators, and drives
        if member.anchor or ".." in member.parts:
            raise HallucError(f"{archive} holds {name!r}, which points outside the archive. It was not unpacked.")
        allowance -= size
        if allowance < 0 or count > MAX_MEMBERS:
            raise HallucError(f"{archive} grows over {MAX_GROWTH}-fold or has over {MAX_MEMBERS:,} files.")
        target = folder.joinpath(*member.parts)
        if member.suffix.lower() in VIDEO_SUFFIXES and not any(map(is_hidden, member.parts)) and not target.exists():
            with atomic_path(target) as temporary, open_member() as source, temporary.open("wb") as out:
                shutil.copyfileobj(source, out)


def _regular_files(archive: Path) -> Iterator[tuple[str, int, Callable[[], IO[bytes] | Any]]]:
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for info in zipped.infolist():
                if not info.is_dir():
                    yield info.filename, info.file_size, partial(zipped.open, info)
    else:
        with tarfile.open(archive) as tarred:
            for member in tarred:
                if member.isfile():
                    yield member.name, member.size, partial(tarred.extractfile, member)
