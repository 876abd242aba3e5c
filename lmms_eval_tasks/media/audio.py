"""Mono audio at the rate that a model wants."""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import av
import librosa
import numpy as np
import soundfile
from av.container import InputContainer
from numpy.typing import NDArray

from lmms_eval_tasks.errors import MediaError

SPEECH_RATE = 16000
_TAG = re.compile(b"ID3|TAG|APETAGEX|LYRICSBEGIN")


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
    sound = _by_libsndfile(path) or _by_ffmpeg(path)
    if not np.isfinite(sound.samples).all():
        raise MediaError(f"{path} has samples that are not numbers.")
    return sound


def _by_libsndfile(path: Path) -> Waveform | None:
    """It takes no AAC, and cuts an MP3 or a FLAC short if the header does not give its length."""
    with suppress(soundfile.LibsndfileError), soundfile.SoundFile(path) as file:
        if file.format != "MP3" and 0 < file.frames < sys.maxsize:
            return Waveform(file.read(file.frames, "float32").T, file.samplerate)
    return None


def _by_ffmpeg(path: Path) -> Waveform:
    try:
        with av.open(f"file:{path}", options={"protocol_whitelist": "file"}, metadata_errors="ignore") as container:
            packed = av.AudioResampler(format="flt")  # PyAV crashes on eight planes or more
            frames = [frame for decoded in _frames(container) for frame in packed.resample(decoded)]
        samples = np.concatenate([frame.to_ndarray().reshape(frame.samples, -1) for frame in frames])
    except (av.FFmpegError, IndexError, ValueError) as error:
        cause = getattr(error, "strerror", "it has no samples")
        raise MediaError(f"{path} is not readable audio ({cause}).") from error
    return Waveform(samples.T.astype(np.float32, copy=False), frames[0].rate)


def _frames(container: InputContainer) -> Iterator[av.AudioFrame]:
    stream = container.streams.audio[0]
    for packet in container.demux(stream):
        try:
            yield from stream.decode(packet)
        except av.InvalidDataError:
            # Taggers leave their notes among an MP3's frames, and padding after them. Anything else is lost sound.
            is_last = (packet.pos or 0) + packet.size >= container.size
            if container.format.name != "mp3" or not (is_last or _TAG.match(bytes(packet))):
                raise
