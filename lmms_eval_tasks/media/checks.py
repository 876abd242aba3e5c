"""Quick checks that a file can be read as what it is meant to be."""

from pathlib import Path

from PIL import Image

from lmms_eval_tasks.errors import HallucError, MediaError
from lmms_eval_tasks.media.audio import audio_seconds
from lmms_eval_tasks.media.timeline import check_video
from lmms_eval_tasks.sources.index import SUFFIXES


def modality_of(path: Path) -> str:
    for modality, suffixes in SUFFIXES.items():
        if path.suffix.lower() in suffixes:
            return modality
    raise HallucError(f"{path} is not named like an image, a video or a sound: {' '.join(sum(SUFFIXES.values(), ()))}")


def check_medium(path: Path, modality: str) -> float | None:
    """Returns the length in seconds, if it has one."""
    if modality != "image":
        return check_video(path) if modality == "video" else audio_seconds(path)
    try:
        with Image.open(path) as image:
            image.draft("RGB", (64, 64))
            image.load()
    except (OSError, Image.DecompressionBombError) as error:
        raise MediaError(f"{path} is not a readable image ({error}).") from error
    return None
