"""Where a video's frames are, learnt from its packets without decoding them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream
from numpy.typing import NDArray

from lmms_eval_tasks.errors import MediaError

# Containers round their length, and count the last frame's or sound's duration differently.
MISSING_END_TOLERANCE_S = 1.0
# These store decoding order only, so a frame's time is known only by decoding up to it.
_FORMATS_WITHOUT_FRAME_TIMES = ("avi", "asf", "mpeg", "h264", "hevc")


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    """Any FFmpeg error inside the block becomes a MediaError that names the file."""
    try:
        # Only this file is read: a playlist saved under a video's name cannot make us fetch a URL.
        with av.open(f"file:{path}", options={"protocol_whitelist": "file"}, metadata_errors="ignore") as container:
            stream = container.streams.best("video")
            if not isinstance(stream, VideoStream) or stream.codec_context is None:
                raise MediaError(f"{path} has no video stream that can be decoded.")
            # By default FFmpeg paints over damage, and the model would be judged on the smears.
            stream.codec_context.options = {"err_detect": "explode"}
            stream.codec_context.thread_count = 1
            yield container, stream
    except av.FFmpegError as error:
        raise MediaError(f"{path} is not a readable video ({error.strerror}).") from error


def check_video(path: Path) -> float:
    """Read the first frame and the last packets only. Returns the length in seconds."""
    with open_video(path) as (container, stream):
        if next(container.decode(stream), None) is None:
            raise MediaError(f"{path} has no frames.")
        declared = (container.duration or 0) / av.time_base
        start = (container.start_time or 0) / av.time_base
        container.seek(int((start + max(declared - 5, 0)) * av.time_base))
        end = _end_of_packets(container)
    if not _reaches(end, declared):
        # A seek can land past the last packet of a whole file, so only a full pass proves truncation.
        with open_video(path) as (container, _):
            end = _end_of_packets(container)
        if not _reaches(end, declared):
            raise MediaError(f"{path} is truncated: it declares {declared:.1f} s but ends at {end:.1f} s.")
    return declared or end - start


def _reaches(end: float, declared: float) -> bool:
    return end >= declared - min(MISSING_END_TOLERANCE_S, max(declared / 10, 0.25))


def _end_of_packets(container: InputContainer) -> float:
    end = 0.0
    for packet in container.demux():
        stamp = packet.dts if packet.pts is None else packet.pts
        if stamp is not None and packet.time_base is not None:
            end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
    return end


@dataclass(frozen=True)
class Timeline:
    path: Path
    stamps: NDArray[np.int64]  # of every frame, in display order
    key_stamps: NDArray[np.int64] | None  # None where frames cannot be found by seeking
    times: NDArray[np.float64]  # seconds since the first frame
    fps: float  # the average, where the rate varies

    def __len__(self) -> int:
        return len(self.stamps)

    @property
    def duration(self) -> float:
        return len(self) / self.fps

    def frames_at(self, ticks: Sequence[int]) -> list[int]:
        """The frames on screen at times `tick / fps`: the ticks themselves, unless the frame rate varies."""
        moments = (np.asarray(ticks) + 1e-3) / self.fps
        return (np.searchsorted(self.times, moments, side="left") - 1).tolist()


def read_timeline(path: Path) -> Timeline:
    check_video(path)
    with open_video(path) as (container, stream):
        time_base = stream.time_base or Fraction(1)
        nominal_fps = float(stream.average_rate or stream.guessed_rate or 25)
        packets = [(p.pts, p.is_keyframe, p.is_discard) for p in container.demux(stream) if p.size]
        has_frame_times = container.format.name not in _FORMATS_WITHOUT_FRAME_TIMES
        # VP8 hides some frames in packets of their own.
        one_frame_a_packet = stream.codec_context.name not in ("vp8", "libvpx")
    shown = [stamp for stamp, _, discarded in packets if not discarded]
    keys = sorted(stamp for stamp, is_key, _ in packets if is_key and stamp is not None)
    has_frame_times = has_frame_times and None not in shown
    if has_frame_times and one_frame_a_packet and len(set(shown)) == len(shown) and keys:
        stamps = np.sort(np.array(shown, dtype=np.int64))
        # Frames before the first key frame have nothing to be decoded from.
        return _timeline(path, stamps[stamps >= keys[0]], np.array(keys, dtype=np.int64), time_base, nominal_fps)
    with open_video(path) as (container, stream):
        decoded = [frame.pts for frame in container.decode(stream)]
    if has_frame_times:
        return _timeline(path, np.sort(np.array(decoded, dtype=np.int64)), None, time_base, nominal_fps)
    return _timeline(path, np.arange(len(decoded)), None, 1 / Fraction(nominal_fps), nominal_fps)


def _timeline(
    path: Path, stamps: NDArray[np.int64], keys: NDArray[np.int64] | None, time_base: Fraction, nominal_fps: float
) -> Timeline:
    times = (stamps - stamps[0]) * float(time_base)
    even_times = np.arange(len(stamps)) / nominal_fps
    # Matroska rounds times to milliseconds; that is still a constant rate.
    if np.abs(times - even_times).max() < 0.25 / nominal_fps or times[-1] == 0:
        return Timeline(path, stamps, keys, even_times, nominal_fps)
    return Timeline(path, stamps, keys, times, fps=(len(stamps) - 1) / float(times[-1]))
