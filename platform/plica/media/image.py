"""Stills, upright and in 8-bit RGB."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from plica.media import limits
from plica.media.framing import Crop, Size, border_box, fit, lit_box
from plica.media.source import Source, Unreadable, opened

# A list, because some of Pillow's other readers start programs (EPS runs Ghostscript).
FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF", "PPM", "JPEG2000")


def read_image(source: Source, *, size: Size | None = None, crop: Crop = "none") -> np.ndarray:
    """A still as a viewer shows it: uint8 H x W x 3, cropped, then stretched to `size`."""
    with _open(source) as stored:
        picture = _to_rgb(ImageOps.exif_transpose(stored))
    box = lit_box(picture) if crop == "picture" else border_box(crop)
    return fit(picture, box, size)


def image_properties(source: Source) -> dict[str, Any]:
    with _open(source) as stored:
        width, height = stored.size
        # The base class reads only the header, where PNG's own method decodes the picture.
        sideways = Image.Image.getexif(stored).get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        if sideways and stored.format != "TIFF":  # Pillow turns a TIFF's size itself.
            width, height = height, width
        return {"format": str(stored.format).lower(), "width": width, "height": height}


@contextmanager
def _open(source: Source) -> Iterator[Image.Image]:
    too_large = f"the picture is over the limit of {limits.IMAGE_PIXELS:,} pixels"
    with opened(source, "image") as file:
        try:
            # Given a real file, Pillow maps it into memory and scrambles rotated TIFFs.
            with Image.open(io.BytesIO(file.read()), formats=FORMATS) as stored:
                if stored.width * stored.height > limits.IMAGE_PIXELS:
                    raise Unreadable(too_large)
                several = getattr(stored, "is_animated", False)
                if several and stored.format in ("GIF", "PNG", "WEBP"):
                    raise Unreadable("it is an animation, not a still. Export one frame")
                yield stored
        except UnidentifiedImageError as error:
            raise Unreadable(f"it is not a still picture ({', '.join(FORMATS)})") from error
        except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
            raise Unreadable(too_large) from error
        except (OSError, SyntaxError, ValueError, TypeError, EOFError, struct.error) as error:
            raise Unreadable(f"the picture is damaged ({error}). Copy it again") from error


def _to_rgb(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith(("I", "F")):
        picture = Image.fromarray(_to_8_bits(np.asarray(picture)))
    if picture.has_transparency_data:
        black = Image.new("RGBA", picture.size, "black")
        picture = Image.alpha_composite(black, picture.convert("RGBA"))
    return picture.convert("RGB")


def _to_8_bits(grey: np.ndarray) -> np.ndarray:
    """Deep grey, with white at the smallest usual depth that holds the brightest pixel."""
    whites = [2**bits - 1 for bits in (8, 10, 12, 14, 16)]
    if grey.dtype.kind == "f":
        whites.insert(0, 1)
    brightest = float(grey.max())
    if not np.isfinite(grey).all():
        raise Unreadable("some pixels are not numbers")
    white = next((white for white in whites if brightest <= white), brightest)
    return np.rint(grey.clip(0).astype(np.float32) * (255 / white)).astype(np.uint8)
