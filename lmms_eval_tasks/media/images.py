"""Images as a viewer shows them."""

from pathlib import Path

from PIL import Image, ImageOps

from lmms_eval_tasks.errors import MediaError


def read_image(source: Path | Image.Image) -> Image.Image:
    """Upright RGB, with transparency over white."""
    if isinstance(source, Path):
        try:
            with Image.open(source) as opened:
                return read_image(ImageOps.exif_transpose(opened))
        except (OSError, Image.DecompressionBombError) as error:
            raise MediaError(f"{source} is not a readable image ({error}).") from error
    if source.mode.startswith("I;16"):  # Pillow would clip it to white
        source = source.point(lambda level: level / 257).convert("L")
    if source.has_transparency_data:
        source = Image.alpha_composite(Image.new("RGBA", source.size, "white"), source.convert("RGBA"))
    return source.convert("RGB")
