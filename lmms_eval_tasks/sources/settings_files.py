"""Settings in YAML, read as they were typed."""

from pathlib import Path
from typing import Any

import yaml

from lmms_eval_tasks.errors import HallucError


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        keys = [str(key.value) for key, _ in node.value]
        if len(set(keys)) < len(keys):
            raise yaml.constructor.ConstructorError(problem="a key occurs twice", problem_mark=node.start_mark)
        return super().construct_mapping(node, deep)

    def construct_as_typed(self, node: Any) -> int | str:
        """A revision or a fingerprint can look like a date, 1.10 or 007. The settings' types convert real numbers."""
        return int(node.value) if node.value.isdecimal() and str(int(node.value)) == node.value else node.value


for _kind in ("int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", _Loader.construct_as_typed)


def read_settings(file: Path) -> dict[str, Any]:
    try:
        values = yaml.load(file.read_bytes(), _Loader)
    except yaml.YAMLError as error:
        # Not the error's own text, which quotes the line, and the line might hold a key.
        line = getattr(getattr(error, "problem_mark", None), "line", 0) + 1
        raise HallucError(f"{file}, line {line}: not valid YAML ({getattr(error, 'problem', 'unreadable')}).") from None
    if not isinstance(values, dict | None):
        raise HallucError(f"{file} must hold a mapping of settings.")
    return values or {}
