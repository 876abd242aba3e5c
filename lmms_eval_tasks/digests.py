"""Content hashes. Fingerprints and stored records hold them, so they cannot change."""

import hashlib
import json
from functools import lru_cache
from pathlib import Path
from typing import Any

import xxhash

# The optimiser state that trainers leave beside a checkpoint, and our own locks and scratch.
_NOT_WEIGHTS = (".pt", ".pth", ".lock", ".part")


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
    """Of a checkpoint's own files, without subfolders."""
    files = [file for file in folder.iterdir() if file.is_file() and not file.name.endswith(_NOT_WEIGHTS)]
    return value_digest({file.name: file_digest(file) for file in files})
