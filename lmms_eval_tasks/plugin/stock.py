"""Keep lmms-eval's own wrappers from answering without the video."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from lmms_eval_tasks.digests import value_digest
from lmms_eval_tasks.errors import HallucError
from lmms_eval_tasks.files import cache_dir, naming_disk_faults
from lmms_eval_tasks.plugin.exits import exit_on_error

_SUFFIXES_THAT_ALL_TAKE = (".mp4", ".avi", ".mov")


def under_known_name(video: str) -> str:
    """Many wrappers skip a file with any other suffix, and still answer. Their decoders go by the contents."""
    if video.endswith(_SUFFIXES_THAT_ALL_TAKE):
        return video
    link = cache_dir() / "links" / f"{value_digest(video)}.mp4"
    with exit_on_error(), naming_disk_faults(link):
        link.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            link.symlink_to(Path(video).absolute())
    return str(link)


def check_was_shown(video: str | None, wrapper: str | None) -> None:
    """`qwen2_vl` only logs a file that decord cannot read."""
    if video and wrapper == "qwen2_vl" and not _decord_reads(video):
        raise HallucError(
            f"{wrapper} answered without {video}, which decord cannot read, so there is no score. "
            "Use shared_prefix, or a copy from `halluc data import --transcode`."
        )


@cache
def _decord_reads(video: str) -> bool:
    import decord

    try:
        decord.VideoReader(video)[0]
    except Exception:  # decord raises its own types, and plain RuntimeErrors
        return False
    return True
