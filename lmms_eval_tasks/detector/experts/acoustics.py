"""librosa's measurements: evidence for the reasoner, and a vote on the few claims that a measurement settles."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import librosa
import numpy as np
from numpy.typing import NDArray

from lmms_eval_tasks.detector.experts.base import Hearing, opinion
from lmms_eval_tasks.detector.trace import Claim, Opinion
from lmms_eval_tasks.detector.wording import NUMBER, number_in, plain
from lmms_eval_tasks.engine.questions import Audio
from lmms_eval_tasks.media.audio import SPEECH_RATE, read_audio

SILENCE = 1e-3
MAX_SOUNDS_LISTED = 30
_BELOW_PEAK_DB = 35
_WINDOW = 1024
_PLACES = {"first": 0, "second": 1, "third": 2, "fourth": 3, "last": -1}
_SOUND = rf"the ({'|'.join(_PLACES)}) sound"
# For each word: the measure, its direction, and the least difference that a listener would call one.
_COMPARED = {
    "louder": ("decibels", 1, 3.0),
    "quieter": ("decibels", -1, 3.0),
    "longer": ("seconds", 1, 0.15),
    "shorter": ("seconds", -1, 0.15),
    "higher": ("semitones", 1, 1.0),
    "lower": ("semitones", -1, 1.0),
}
_COMPARISON = re.compile(rf"{_SOUND} is ({'|'.join(_COMPARED)})(?: in pitch)? than {_SOUND}")
_GLIDE = re.compile(rf"the pitch of {_SOUND} (rises|falls)")
_COUNT = re.compile(rf"there (?:is|are) ({NUMBER}) (?:separate |distinct )?sounds?")
_SILENT = re.compile(r"the (?:audio|recording|clip) is silent|there is no sound")


@dataclass(frozen=True)
class Measured:
    onset: float
    seconds: float
    decibels: float
    semitones: float | None  # as a MIDI note; None if it has no steady pitch
    glide: float | None  # semitones from its first third to its last

    def __str__(self) -> str:
        text = f"at {self.onset:.2f} s for {self.seconds:.2f} s, {self.decibels:.0f} dB, "
        if self.semitones is None:
            return text + "no clear pitch"
        return text + f"{440 * 2 ** ((self.semitones - 69) / 12):.0f} Hz, gliding {self.glide:+.1f} semitones"


def measure(samples: NDArray[np.float32]) -> list[Measured]:
    """The sounds in order, as silences separate them."""
    if np.abs(samples).max() < SILENCE:
        return []
    spans = librosa.effects.split(samples, top_db=_BELOW_PEAK_DB, frame_length=_WINDOW, hop_length=_WINDOW // 4)
    return [_measured(samples[start:end], start / SPEECH_RATE) for start, end in spans]


def _measured(samples: NDArray[np.float32], onset: float) -> Measured:
    decibels = float(10 * np.log10(np.mean(samples**2) + 1e-12))
    notes = librosa.hz_to_midi(librosa.yin(samples, fmin=60, fmax=2500, sr=SPEECH_RATE, frame_length=_WINDOW))
    steady = len(notes) >= 6 and np.mean(np.abs(np.diff(notes)) < 1) > 0.75
    if not steady:
        return Measured(onset, len(samples) / SPEECH_RATE, decibels, None, None)
    early, _, late = map(np.median, np.array_split(notes, 3))
    return Measured(onset, len(samples) / SPEECH_RATE, decibels, float(np.median(notes)), float(late - early))


def settles(claim: str, sounds: Sequence[Measured]) -> bool | None:
    def value(place: str, name: str) -> float | None:
        return getattr(sounds[_PLACES[place]], name) if max(_PLACES[place], 0) < len(sounds) else None

    def beyond(difference: float | None, least: float) -> bool | None:
        return None if difference is None or abs(difference) < least else difference > 0

    text = plain(claim)
    if match := _COMPARISON.fullmatch(text):
        name, sign, least = _COMPARED[match[2]]
        first, second = value(match[1], name), value(match[3], name)
        return beyond(None if first is None or second is None else sign * (first - second), least)
    if match := _GLIDE.fullmatch(text):
        glide = value(match[1], "glide")
        return beyond(glide and glide * (1 if match[2] == "rises" else -1), 1.0)
    if match := _COUNT.fullmatch(text):
        return number_in(match[1]) == len(sounds)
    return not sounds if _SILENT.fullmatch(text) else None


class AcousticExpert:
    name = "measurements"

    def judge(self, hearing: Hearing, claims: Sequence[Claim]) -> list[Opinion]:
        assert isinstance(hearing.medium, Audio)
        sounds = measure(read_audio(hearing.medium.source))
        listed = "; ".join(f"{number}: {sound}" for number, sound in enumerate(sounds[:MAX_SOUNDS_LISTED], 1))
        hearing.notes[self.name] = evidence = f"{len(sounds)} sound(s) between silences. {listed}".strip()
        verdicts = [settles(claim.text, sounds) for claim in claims]
        return [
            opinion(self.name, holds, "no measurement settles it" if holds is None else evidence) for holds in verdicts
        ]
