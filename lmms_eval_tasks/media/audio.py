"""Mono audio at the rate that a model wants."""

from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import av
import librosa
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from lmms_eval_tasks.errors import MediaError

SPEECH_RATE = 16000


@dataclass(frozen=True)
class Waveform:
    samples: NDArray[np.float32]  # channels first, if there are several
    rate: int


def read_audio(source: Path | Waveform, rate: int = SPEECH_RATE) -> NDArray[np.float32]:
    sound = source if isinstance(source, Waveform) else _decoded(source)
    mono = sound.samples if sound.samples.ndim == 1 else sound.samples.mean(axis=0)
    return mono if sound.rate == rate else librosa.resample(mono, orig_sr=sound.rate, target_sr=rate)


def audio_seconds(path: Path) -> float:
    sound = _decoded(path)
    return sound.samples.shape[-1] / sound.rate


def _decoded(path: Path) -> Waveform:
    """By FFmpeg: librosa's own reader takes no AAC, and cuts an MP3 short if its header does not give its length."""
    try:
        with av.open(f"file:{path}", options={"protocol_whitelist": "file"}, metadata_errors="ignore") as container:
            planar = av.AudioResampler(format="fltp")
            frames = [frame for decoded in _frames(container) for frame in planar.resample(decoded)]
        sound = Waveform(np.concatenate([frame.to_ndarray() for frame in frames], axis=1), frames[0].rate)
    except (av.FFmpegError, IndexError, ValueError) as error:
        cause = getattr(error, "strerror", "it has no samples")
        raise MediaError(f"{path} is not readable audio ({cause}).") from error
    if not np.isfinite(sound.samples).all():
        raise MediaError(f"{path} has samples that are not numbers.")
    return sound


def _frames(container: InputContainer) -> Iterator[av.AudioFrame]:
    stream = container.streams.audio[0]
    for packet in container.demux(stream):
        # Taggers leave their notes among an MP3's frames.
        with suppress(av.InvalidDataError) if container.format.name == "mp3" else nullcontext():
            yield from stream.decode(packet)
