"""The record that training leaves beside its weights, which tells what they have seen."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from lmms_eval_tasks.digests import file_digest, value_digest
from lmms_eval_tasks.files import read_record

TRAINING_RECORD = "halluc_training.json"
TRAINING_FORMAT = 1
CHECKPOINTS = "checkpoints"


def read_training_record(folder: Path) -> dict[str, Any]:
    return read_record(folder / TRAINING_RECORD, TRAINING_FORMAT)


def medium_ids(path: Path, text: str) -> set[str]:
    """Its bytes; and its name with a true text about it, which also identifies another download of it."""
    return {file_digest(path), value_digest([path.stem, text.split()])}


def ids_seen_by(weights: Iterable[str]) -> frozenset[str]:
    """`weights` are folders or Hub ids; one without our record has seen nothing that we know of."""
    from huggingface_hub import hf_hub_download

    seen: set[str] = set()
    for name in weights:
        folder = Path(name).expanduser()
        with suppress(OSError, ValueError):
            if not folder.is_dir() and name.count("/") == 1:
                folder = Path(hf_hub_download(name, TRAINING_RECORD)).parent
            # A run that was killed while saving has its weights, but only the record of its start.
            seen.update((read_training_record(folder) or read_training_record(folder / CHECKPOINTS)).get("seen", ()))
    return frozenset(seen)
