"""Which experts hear which claims. Tools are imported on first use, since served models need no torch."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from lmms_eval_tasks.detector.config import DetectorConfig
from lmms_eval_tasks.detector.experts.base import Expert, Hearing
from lmms_eval_tasks.detector.experts.panel import PanelExpert
from lmms_eval_tasks.detector.models import Model
from lmms_eval_tasks.detector.trace import Claim, Opinion
from lmms_eval_tasks.engine.loading import Lazy
from lmms_eval_tasks.errors import HallucError


class Roster:
    def __init__(self, config: DetectorConfig, models: Mapping[str, Model]) -> None:
        self._config = config
        self._models = models
        self._object_expert = Lazy(self._make_object_expert)
        self._audio_tools = Lazy(self._make_audio_tools)

    def tool_checkpoints(self, modality: str) -> list[str]:
        detector, transcriber = self._config.image.object_detector, self._config.audio.transcriber
        return list(
            filter(None, [{"image": detector.pretrained if detector else None, "audio": transcriber}.get(modality)])
        )

    def opinions(self, hearing: Hearing, claims: Sequence[Claim]) -> list[list[Opinion]]:
        """For each claim. The experts work at the same time."""
        docket = [(expert, heard) for expert, heard in self._docket(hearing.modality, claims) if heard]
        with ThreadPoolExecutor(min(max(len(docket), 1), self._config.concurrency)) as pool:
            answers = pool.map(lambda entry: entry[0].judge(hearing, [claims[at] for at in entry[1]]), docket)
            gathered: list[list[Opinion]] = [[] for _ in claims]
            for (_, heard), opinions in zip(docket, answers, strict=True):
                for at, opinion in zip(heard, opinions, strict=True):
                    gathered[at].append(opinion)
        return gathered

    def _docket(self, modality: str, claims: Sequence[Claim]) -> list[tuple[Expert, list[int]]]:
        for_panel = everything = list(range(len(claims)))
        docket: list[tuple[Expert, list[int]]] = []
        if modality == "image" and (detector := self._object_expert()):
            docket.append((detector, [at for at in everything if claims[at].type == "object"]))
            if not self._config.image.panel_judges_objects:
                for_panel = [at for at in everything if detector.target(claims[at]) is None]
        panel = [PanelExpert(self._models[name], self._config.max_new_tokens) for name in self._config.panel(modality)]
        docket += [(expert, for_panel) for expert in panel]
        if modality == "audio":
            docket += [(tool, everything) for tool in self._audio_tools()]
        if not docket:
            raise HallucError(f"The detector's settings name no expert for {modality}. Add one under `{modality}:`.")
        return docket

    def _make_object_expert(self) -> Any:
        if settings := self._config.image.object_detector:
            from lmms_eval_tasks.detector.experts.objects import ObjectExpert

            return ObjectExpert(settings)
        return None

    def _make_audio_tools(self) -> list[Expert]:
        tools: list[Expert] = []
        if transcriber := self._config.audio.transcriber:
            from lmms_eval_tasks.detector.experts.speech import SpeechExpert

            tools.append(SpeechExpert(transcriber))
        if self._config.audio.measurements:
            from lmms_eval_tasks.detector.experts.acoustics import AcousticExpert

            tools.append(AcousticExpert())
        return tools
