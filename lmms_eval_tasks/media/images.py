"""Images as a viewer shows them."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from lmms_eval_tasks.errors import MediaError


def read_image(source: Path | Image.Image, at_least: tuple[int, int] | None = None) -> Image.Image:
    """Upright RGB, with transparency over white. With `at_least`, a JPEG may come smaller, which is faster."""
    try:
        if not isinstance(source, Path):
            return _as_rgb(source)
        with Image.open(source) as opened:
            opened.draft(None, at_least)
            return _as_rgb(ImageOps.exif_transpose(opened))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise MediaError(f"{source} is not a readable image ({error}).") from error


def _as_rgb(image: Image.Image) -> Image.Image:
    # Pillow would clip deep images to white or black.
    if image.mode.startswith("I;16"):
        image = Image.fromarray((np.asarray(image) // 257).astype(np.uint8))
    elif image.mode in ("I", "F") and not 1 < np.asarray(image).max() <= 255:
        raise ValueError("its 32-bit levels have no known white; save it with 8 or 16 bits")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
