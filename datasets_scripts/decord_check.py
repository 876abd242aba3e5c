"""Whether decord, which the stock wrappers use, reads a video as we do."""

import multiprocessing
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from tqdm import tqdm

from lmms_eval_tasks.errors import MediaError
from lmms_eval_tasks.interruption import stop_at_once_on_ctrl_c
from lmms_eval_tasks.media.frames import cores_per_process, read_frames
from lmms_eval_tasks.media.timeline import read_timeline

TIMEOUT_S = 60
FRAMES_COMPARED = 5
_VIDEOS_WORTH_A_PROCESS = 10
# Colour conversions differ by less, in levels of 255.
MAX_MEAN_DIFFERENCE = 4
MAX_TIME_ERROR_S = 0.5


def _fault(path: Path) -> str | None:
    import decord

    try:
        timeline = read_timeline(path)
        indices = np.linspace(0, len(timeline) - 1, FRAMES_COMPARED).astype(int).tolist()
        ours = read_frames(timeline, indices, np.asarray)
    except MediaError as error:
        return str(error)
    try:
        reader = decord.VideoReader(str(path))
        if abs(len(reader) - len(timeline)) > 1:
            return f"decord counts {len(reader)} frames, not {len(timeline)}"
        theirs = reader.get_batch(np.minimum(indices, len(reader) - 1).tolist()).asnumpy()
    except Exception:  # decord raises its own types, and plain RuntimeErrors
        return "decord cannot read it"
    if np.abs(timeline.times - np.arange(len(timeline)) / reader.get_avg_fps()).max() > MAX_TIME_ERROR_S:
        return "its frame rate varies, so wrappers that use decord get its times wrong"
    same = (
        a.shape == b.shape and np.abs(a.astype(int) - b).mean() <= MAX_MEAN_DIFFERENCE
        for a, b in zip(ours, theirs, strict=True)
    )
    return None if all(same) else "decord returns other frames"


def decord_faults(videos: Sequence[Path]) -> dict[Path, str]:
    workers = max(min(cores_per_process(), len(videos) // _VIDEOS_WORTH_A_PROCESS), 1)
    with (
        tqdm(total=len(videos), desc="Trying decord", unit=" videos", disable=len(videos) < 20) as progress,
        ThreadPoolExecutor(workers) as threads,
    ):
        parts = list(threads.map(lambda first: _faults_in(videos[first::workers], progress), range(workers)))
    return dict(sorted(fault for part in parts for fault in part.items()))


def _faults_in(videos: Sequence[Path], progress: tqdm) -> dict[Path, str]:
    """decord can hang or crash, so it runs in a process that can be replaced."""
    faults, context, pool = {}, multiprocessing.get_context("spawn"), None
    try:
        for video in videos:
            pool = pool or context.Pool(1, stop_at_once_on_ctrl_c)
            try:
                fault = pool.apply_async(_fault, (video,)).get(TIMEOUT_S)
            except multiprocessing.TimeoutError:
                pool.terminate()
                fault, pool = "decord hangs or crashes on it", None
            if fault:
                faults[video] = fault
            progress.update()
    finally:
        if pool:
            pool.terminate()
    return faults
