"""What a score depends on. It holds no key, address or local path, so it can be published."""

import re
from collections.abc import Mapping
from pathlib import PureWindowsPath
from typing import Any

from lmms_eval_tasks import __version__
from lmms_eval_tasks.digests import value_digest
from lmms_eval_tasks.replies import PARSER_VERSION
from lmms_eval_tasks.runs.records import Run

UNKNOWN = "unknown"
_FRAME_ARGUMENTS = ("num_frames", "max_num_frames", "max_frames_num", "num_frame", "nframes")
_MODEL_ARGUMENTS = ("pretrained", "model", "model_version", "config")
_HUB_ID_OR_NAME = re.compile(r"\w[\w.:-]*(?:/\w[\w.:-]*)?")


def public_name(name: Any, is_folder: bool = False) -> str:
    """A Hub id as it is, and of a path only its last part."""
    return str(name) if _HUB_ID_OR_NAME.fullmatch(str(name)) and not is_folder else PureWindowsPath(str(name)).name


def _first(values: Mapping[str, Any], names: tuple[str, ...]) -> Any:
    return next((values[name] for name in names if name in values), UNKNOWN)


def _is_folder_digest(revision: Any) -> bool:
    return isinstance(revision, str) and len(revision) == len(value_digest(None))


def signature_of(run: Run, scores: Mapping[str, Any]) -> dict[str, Any]:
    info = run.info
    settings, arguments, data = info.get("settings") or {}, info.get("arguments", {}), info.get("data", {})
    revision, task = settings.get("revision") or UNKNOWN, run.task or UNKNOWN
    adapter = settings.get("adapter") and public_name(
        settings["adapter"], _is_folder_digest(settings["adapter_revision"])
    )
    generation = {name: value for name, value in info.get("generation", {}).items() if isinstance(value, int | float)}
    generation |= dict.fromkeys(settings.get("refused", ()), "the server's")
    generation |= {name: settings[name] for name in ("reasoning_effort",) if settings.get(name)}
    return {
        "task": task,
        "data_fingerprint": scores["fingerprint"],
        "data_source": data.get("hub_id") or ("local" if data else UNKNOWN),
        "data_revision": data.get("revision") or UNKNOWN,
        "wrapper": info.get("wrapper", UNKNOWN) + " (simple)" * info.get("force_simple", False),
        "model": public_name(settings.get("model") or _first(arguments, _MODEL_ARGUMENTS), _is_folder_digest(revision)),
        "model_revision": revision if isinstance(revision, str) else value_digest([settings["detector"], revision]),
        "adapter": f"{adapter}@{settings['adapter_revision']}" if adapter else "none" if settings else UNKNOWN,
        # lmms-eval's Gemini wrapper takes a number of frames, and ignores it.
        "frames": UNKNOWN if info.get("wrapper") == "gemini" else _first(arguments | settings, _FRAME_ARGUMENTS),
        "pixels": _first(arguments | settings, ("max_pixels",)) or "default",
        "min_pixels": _first(arguments | settings, ("min_pixels",)) or "default",
        "dtype": settings.get("dtype", UNKNOWN),
        "rope": settings.get("rope") or ("default" if "rope" in settings else UNKNOWN),
        "prompt": f"{task} v1" if info else UNKNOWN,
        "system_prompt": (value_digest(settings["system_prompt"])[:8] if settings["system_prompt"] else "none")
        if "system_prompt" in settings
        else UNKNOWN,
        "generation": generation or UNKNOWN,
        "parser": PARSER_VERSION,
        "versions": info.get("versions", {}) | {"scored with": __version__},
    }


def as_line(signature: Mapping[str, Any]) -> str:
    def text(value: Any) -> str:
        return ",".join(f"{name}={inner}" for name, inner in value.items()) if isinstance(value, dict) else str(value)

    return " | ".join(f"{name}: {text(value)}" for name, value in signature.items())
