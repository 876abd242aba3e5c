"""Mono audio at the rate that a model wants."""

from dataclasses import dataclass
from pathlib import Path

import librosa
import numpy as np
from numpy.typing import NDArray

from lmms_eval_tasks.errors import MediaError


@dataclass(frozen=True)
class Waveform:
    samples: NDArray[np.float32]  # channels first, if there are several
    rate: int


def read_audio(source: Path | Waveform, rate: int) -> NDArray[np.float32]:
    if isinstance(source, Waveform):
        return librosa.resample(librosa.to_mono(source.samples), orig_sr=source.rate, target_sr=rate)
    try:
        samples, _ = librosa.load(source, sr=rate, mono=True)
    except Exception as error:  # librosa's decoders share no error type
        raise MediaError(f"{source} is not readable audio ({error or type(error).__name__}).") from error
    if not samples.size:
        raise MediaError(f"{source} has no samples.")
    return samples
