"""Write H.264 files that every decoder reads alike."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import numpy as np

from lmms_eval_tasks.files import atomic_path
from lmms_eval_tasks.media.frames import Pixels, read_frames
from lmms_eval_tasks.media.timeline import Timeline, read_timeline

_FRAMES_IN_MEMORY = 64


def write_excerpt(timeline: Timeline, ticks: Sequence[int], path: Path, fps: float) -> None:
    indices = timeline.frames_at(ticks)
    runs = (indices[at : at + _FRAMES_IN_MEMORY] for at in range(0, len(indices), _FRAMES_IN_MEMORY))
    write_video(path, (frame for run in runs for frame in read_frames(timeline, run, np.asarray)), fps, quality=16)


def transcode(source: Path, target: Path) -> None:
    """Upright, at a constant rate, and without sound."""
    timeline = read_timeline(source)
    write_excerpt(timeline, range(len(timeline)), target, timeline.fps)


def write_video(path: Path, frames: Iterable[Pixels], fps: float, quality: int = 20) -> None:
    """`quality` is x264's constant rate factor: lower is better."""
    remaining = iter(frames)
    first = next(remaining)
    with atomic_path(path) as temporary, av.open(str(temporary), "w", format="mp4") as container:
        rate = Fraction(fps).limit_denominator(1001)
        options = {"crf": str(quality), "preset": "veryfast", "g": str(max(round(2 * fps), 1)), "threads": "1"}
        stream = container.add_stream("libx264", rate=rate, options=options)
        assert isinstance(stream, av.VideoStream)
        # 4:2:0 needs even sides.
        stream.height, stream.width = (side + side % 2 for side in first.shape[:2])
        stream.pix_fmt = "yuv420p"
        for pixels in chain([first], remaining):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode(None))
