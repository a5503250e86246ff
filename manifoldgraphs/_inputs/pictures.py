"""Pictures, as paths, bytes, Pillow images or arrays of pixels."""

import io
import os
import re
from hashlib import file_digest
from typing import TYPE_CHECKING

import numpy as np

from .._utils.stored import Stored

if TYPE_CHECKING:
    from PIL import Image

_PICTURE_NAME = re.compile(r".*\.(jpe?g|jfif|png|gif|bmp|tiff?|webp|avif|p[bgp]m)", re.I)
_SIDE = 16  # Of a picture that is compared by its pixels.


class Pixels(Stored):
    """The encoder of pictures for which none was given."""

    def encode(self, cells: list[object]) -> np.ndarray:
        small = (open_picture(cell).resize((_SIDE, _SIDE)) for cell in cells)
        return np.array([np.asarray(picture).ravel() for picture in small]) / 255


def has_picture_ending(name: str) -> bool:
    """Whether a file's name is that of a picture that can be read."""
    return bool(_PICTURE_NAME.fullmatch(name))


def is_picture(cell: object) -> bool:
    """Whether a cell is a Pillow image, pixels, or the name or the bytes of a picture's file."""
    if isinstance(cell, str | os.PathLike):
        return has_picture_ending(str(cell).strip())
    if isinstance(cell, bytes):
        return cell.startswith((b"\x89PNG", b"\xff\xd8", b"GIF8", b"RIFF"))
    return hasattr(cell, "getpixel") or getattr(cell, "ndim", 0) >= 2


def file_hash(cell: object) -> str:
    """What stands for the contents of the file that a cell names, or "" if it names none."""
    if not isinstance(cell, str | os.PathLike) or not os.path.isfile(cell):
        return ""
    with open(cell, "rb") as file:
        return file_digest(file, "sha256").hexdigest()


def open_picture(cell: object) -> "Image.Image":
    """A Pillow image in RGB. A file is turned as its camera meant."""
    from PIL import Image, ImageOps

    if isinstance(cell, str | os.PathLike | bytes):
        file = io.BytesIO(cell) if isinstance(cell, bytes) else cell
        try:
            with Image.open(file) as opened:
                cell = ImageOps.exif_transpose(opened)
        except (OSError, Image.DecompressionBombError) as error:
            raise ValueError(f"The picture {str(cell)[:200]!r} cannot be read: {error}") from error

    # The modes I and F have over 8 bits, which Pillow would clip and not scale.
    if isinstance(cell, Image.Image) and cell.mode[0] not in "IF":
        picture = cell
    else:
        picture = Image.fromarray(_as_bytes(np.asarray(cell)))
    # Without a white ground, a black drawing on a transparent one would be all black.
    if "A" in picture.mode or "transparency" in picture.info:
        ground = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(ground, picture.convert("RGBA"))
    return picture.convert("RGB")


def _as_bytes(pixels: np.ndarray) -> np.ndarray:
    """Pixels from 0 to 255, with the channels last, or with no channels if they are grey."""
    if pixels.ndim == 3 and pixels.shape[2] not in (1, 3, 4):
        pixels = np.moveaxis(pixels, 0, 2)
    if pixels.dtype != np.uint8:
        pixels = pixels.astype(float) - min(float(pixels.min()), 0)
        pixels = np.rint(255 * pixels / max(pixels.max(), 1)).astype(np.uint8)
    if pixels.shape[2:] == (1,):
        return pixels[..., 0]
    return pixels
