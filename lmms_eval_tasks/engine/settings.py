"""The arguments of the two engines."""

from typing import Any, Literal, TypeVar
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError, field_validator

from lmms_eval_tasks.errors import HallucError, bullet_list

MAX_FRAMES = 4096


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class LocalSettings(Strict):
    pretrained: str
    adapter: str | None = None
    num_frames: int | None = Field(default=None, ge=1, le=MAX_FRAMES)
    min_pixels: PositiveInt | None = None
    max_pixels: PositiveInt | None = None
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    device: str | None = None
    device_map: str | dict[str, Any] | None = None
    rope: Literal["vanilla", "tad", "mrope", "videorope"] | None = None
    system_prompt: str | None = None
    max_tree_tokens: PositiveInt = 65536


class ApiSettings(Strict):
    model: str
    base_url: str | None = None
    revision: str | int | float | None = None  # your name for the weights that are served
    api_key_env: str | None = Field(default=None, pattern=r"^[A-Z_][A-Z0-9_]*$")
    num_frames: int = Field(default=32, ge=1, le=MAX_FRAMES)
    max_pixels: PositiveInt = 768 * 28 * 28
    concurrency: int = Field(default=8, ge=1, le=1024)
    max_retries: int = Field(default=5, ge=0, le=100)
    timeout: PositiveFloat = 300
    reasoning_effort: str | None = None
    system_prompt: str | None = None

    @field_validator("base_url")
    @classmethod
    def _is_plain_url(cls, url: str | None) -> str | None:
        parts = urlsplit(url or "")
        if url and (parts.scheme not in ("http", "https") or not parts.hostname):
            raise ValueError("must start with http:// or https://")
        if parts.username or parts.password or parts.query:
            raise ValueError("must hold no credentials or query, as it is saved with the results")
        return url


_Model = TypeVar("_Model", bound=BaseModel)


def validated(model: type[_Model], values: Any, where: str) -> _Model:
    """The message never repeats a value, which might be a key."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems = [f"{'.'.join(map(str, found['loc']))}: {found['msg']}" for found in error.errors()]
        known = f"\nKnown: {', '.join(model.model_fields)}." if "extra_forbidden" in str(error) else ""
        raise HallucError(f"Bad settings in {where}:\n{bullet_list(problems)}{known}") from None
