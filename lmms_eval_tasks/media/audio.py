"""Mono audio at the rate that a model wants."""

from dataclasses import dataclass
from pathlib import Path

import av
import librosa
import numpy as np
import soundfile
from numpy.typing import NDArray

from lmms_eval_tasks.errors import MediaError

SPEECH_RATE = 16000


@dataclass(frozen=True)
class Waveform:
    samples: NDArray[np.float32]  # channels first, if there are several
    rate: int


def read_audio(source: Path | Waveform, rate: int = SPEECH_RATE) -> NDArray[np.float32]:
    if isinstance(source, Waveform):
        mono = source.samples if source.samples.ndim == 1 else source.samples.mean(axis=0)
        return mono if source.rate == rate else librosa.resample(mono, orig_sr=source.rate, target_sr=rate)
    try:
        with soundfile.SoundFile(source) as sound:
            samples = librosa.load(sound, sr=rate, mono=True)[0]
    except soundfile.LibsndfileError:
        samples = read_audio(_decoded_by_ffmpeg(source), rate)
    if not samples.size:
        raise MediaError(f"{source} has no samples.")
    return samples


def audio_seconds(path: Path) -> float:
    try:
        if (info := soundfile.info(path)).frames:
            return info.duration
    except soundfile.LibsndfileError:
        pass
    return len(read_audio(path)) / SPEECH_RATE


def _decoded_by_ffmpeg(path: Path) -> Waveform:
    """For AAC, which librosa reads only through a system FFmpeg."""
    try:
        with av.open(f"file:{path}", options={"protocol_whitelist": "file"}) as container:
            planar = av.AudioResampler(format="fltp")
            frames = [frame for decoded in container.decode(audio=0) for frame in planar.resample(decoded)]
        return Waveform(np.concatenate([frame.to_ndarray() for frame in frames], axis=1), frames[0].rate)
    except (av.FFmpegError, IndexError, ValueError) as error:
        raise MediaError(f"{path} is not readable audio ({getattr(error, 'strerror', 'it has none')}).") from error
