"""The cache folder, atomic writes and content hashes."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import xxhash

from lmms_eval_tasks.errors import HallucError


def cache_dir() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "lmms-eval-halluc")
    return Path(os.environ.get("HALLUC_CACHE") or default).expanduser().absolute()


def is_switched_on(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "true", "yes")


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path that becomes `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield temporary
        with temporary.open("r+b") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as temporary:
        # A model's reply can hold half of a surrogate pair.
        temporary.write_text(text, encoding="utf-8", errors="replace", newline="")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2) + "\n")


def write_jsonl(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    with atomic_path(path) as temporary, temporary.open("w", encoding="utf-8") as out:
        out.writelines(json.dumps(row) + "\n" for row in rows)


def read_record(file: Path, newest: int) -> dict[str, Any]:
    """The contents of one of our JSON records, or {} if there is none."""
    if not file.is_file():
        return {}
    try:
        record = json.loads(file.read_bytes())
        if record["format"] > newest:
            raise HallucError(f"{file} has format {record['format']}. Upgrade lmms-eval-halluc to read it.")
    except (ValueError, KeyError, TypeError) as error:
        raise HallucError(f"{file} is damaged: {error!r}") from error
    return record


def value_digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    stat = path.stat()
    return _content_digest(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


@lru_cache(maxsize=65536)
def _content_digest(path: Path, *_unchanged_since: int) -> str:
    digest = xxhash.xxh3_128()
    with path.open("rb") as content:
        while block := content.read(1 << 22):
            digest.update(block)
    return digest.hexdigest()


def weights_digest(folder: Path) -> str:
    """Of a checkpoint's own files: neither subfolders nor the optimiser state that trainers leave beside them."""
    files = [file for file in folder.iterdir() if file.is_file() and file.suffix not in (".pt", ".pth")]
    return value_digest({file.name: file_digest(file) for file in files})


def check_unused(folder: Path) -> None:
    if folder.is_file() or any(not path.name.startswith(".") for path in folder.glob("*")):
        raise HallucError(f"{folder} is not empty. Choose a new folder.")
