"""A case's medium, decoded once for all the experts."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lmms_eval_tasks.detector.trace import Claim
from lmms_eval_tasks.engine.questions import Audio, Decoded, Image, Medium, Video
from lmms_eval_tasks.media.audio import SPEECH_RATE, Waveform, read_audio
from lmms_eval_tasks.media.frames import read_frames
from lmms_eval_tasks.media.images import read_image
from lmms_eval_tasks.media.timeline import read_timeline


def decode(path: Path, modality: str, claims: Sequence[Claim], num_frames: int) -> Medium:
    if modality == "image":
        return Image(read_image(path))
    if modality == "audio":
        return Audio(Waveform(read_audio(path), SPEECH_RATE))
    timeline = read_timeline(path)
    moments = moments_for({segment_of(claim, timeline.duration) for claim in claims}, num_frames)
    indices = sorted(
        set(timeline.frames_at([min(int(moment * timeline.fps), len(timeline) - 1) for moment in moments]))
    )
    frames = read_frames(timeline, indices, np.asarray)
    return Video(path, decoded=Decoded(frames, timeline.times[indices].tolist(), timeline.duration))


def segment_of(claim: Claim, duration: float) -> tuple[float, float]:
    """The whole video, unless the claim names a part that the video has."""
    start, end = claim.start or 0.0, min(duration if claim.end is None else claim.end, duration)
    return (start, end) if start < end else (0.0, duration)


def moments_for(segments: set[tuple[float, float]], budget: int) -> list[float]:
    """The segments share one budget of frames, so more claims cost no more, until each is down to two frames.

    Short segments go first, and a longer one counts the frames that already fall inside it.
    """
    moments: list[float] = []
    for done, (start, end) in enumerate(sorted(segments, key=lambda segment: (segment[1] - segment[0], segment))):
        inside = [moment for moment in moments if start <= moment < end]
        share = max((budget - len(moments)) // (len(segments) - done), 2 - len(inside), 0)
        even = (start + (np.arange(share + len(inside)) + 0.5) * (end - start) / (share + len(inside))).tolist()
        for moment in inside:
            even.remove(min(even, key=lambda candidate: abs(candidate - moment)))
        moments += even
    return sorted(moments)


def times_for(claim: Claim, decoded: Decoded) -> str:
    start, end = segment_of(claim, decoded.duration)
    return ", ".join(f"{time:.1f}" for time in decoded.times if start <= time <= end) + " s"
