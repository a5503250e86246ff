"""Pictures, as paths, bytes, Pillow images, arrays of pixels, or Hugging Face's records."""

import io
import math
import os
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from hashlib import file_digest
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from .._utils.stored import Stored

if TYPE_CHECKING:
    from PIL import Image

MOST_PIXELS = 250_000_000  # The largest photos of phones have 200 million.

_PICTURE_NAME = re.compile(r".*\.(jpe?g|jfif|png|gif|bmp|tiff?|webp|avif|p[bgp]m)", re.I)
_SIDE = 16  # Of a picture that is compared by its pixels.
_ENOUGH_PIXELS = 2**20  # No model looks at more, so a picture is reduced towards this many.
_ORIENTATION = 274  # The EXIF tag that says how to turn a picture.
_PILLOWS_LIMIT = threading.RLock()


class UnreadablePictureError(ValueError):
    """A picture is damaged or too large. The `damage` says how, in a few words."""

    damage = ""


class Pixels(Stored):
    """The encoder of pictures for which none was given."""

    def encode(self, cells: list[object]) -> np.ndarray:
        small = (open_picture(cell).resize((_SIDE, _SIDE)) for cell in cells)
        return np.array([np.asarray(picture).ravel() for picture in small]) / 255


def has_picture_ending(name: str) -> bool:
    """Whether a file's name is that of a picture that can be read."""
    return bool(_PICTURE_NAME.fullmatch(name))


def is_picture_record(cell: object) -> bool:
    """Whether a cell is a picture as Hugging Face's datasets store one, also in Parquet files."""
    return isinstance(cell, dict) and cell.keys() == {"bytes", "path"} and is_picture(cell)


def unwrapped(cell: object) -> object:
    """The bytes or the path in a picture's record, and any other cell as it is."""
    if isinstance(cell, dict) and cell.keys() == {"bytes", "path"}:
        return cell["bytes"] or cell["path"]
    return cell


def is_picture(cell: object) -> bool:
    """Whether a cell is a Pillow image, pixels, or the name or the bytes of a picture's file."""
    cell = unwrapped(cell)
    if isinstance(cell, str | os.PathLike):
        return has_picture_ending(str(cell).strip())
    if isinstance(cell, bytes):
        if cell.startswith(b"RIFF"):  # Sounds and films start so too.
            return cell[8:12] == b"WEBP"
        return cell.startswith((b"\x89PNG", b"\xff\xd8", b"GIF8", b"II*\0", b"MM\0*", b"BM"))
    return hasattr(cell, "getpixel") or getattr(cell, "ndim", 0) >= 2


def file_hash(cell: object) -> str:
    """What stands for the contents of the file that a cell names, or "" if it names none."""
    if not isinstance(cell, str | os.PathLike) or not os.path.isfile(cell):
        return ""
    with open(cell, "rb") as file:
        return file_digest(file, "sha256").hexdigest()


def damage_of(path: Path) -> str | None:
    """Why a file cannot be read as a picture, in a few words, or None if it can."""
    try:
        with _opened(path) as picture:
            picture.draft(None, (1, 1))  # A JPEG is then decoded at an eighth of its size.
            picture.load()
    except UnreadablePictureError as error:
        return error.damage
    return None


def orientation_of(cell: object) -> int:
    """The EXIF code of how an opened picture is to be turned. It is 1 for all other cells."""
    if not hasattr(cell, "getexif"):
        return 1
    return cell.getexif().get(_ORIENTATION, 1)


def own_levels(cell: object) -> tuple[float, float] | None:
    """The least and the greatest value in a picture, or None if its values are bytes."""
    cell = unwrapped(cell)
    if hasattr(cell, "ndim"):
        pixels = np.asarray(cell)
        return None if pixels.dtype == np.uint8 else _extremes([pixels])
    with _opened(cell) as picture:
        if picture is cell:  # Pillow decodes late, and here a fault names the file.
            picture.load()
        if not _is_deep(picture):
            return None
        return _extremes(np.asarray(strip) for strip in _strips(picture, 1))


def shared_levels(own: Iterable[tuple[float, float]]) -> tuple[float, float]:
    """The values that are black and white in all of some pictures, from each one's `own_levels`.

    They are rounded outwards to a power of two. That finds the depth of a sensor, such as 12 bits
    in a file of 16, and new pictures seldom exceed it.
    """
    lows, highs = zip(*own, strict=True)
    black = 0.0
    if min(lows) < 0:
        black = -(2.0 ** math.ceil(math.log2(-min(lows))))
    peak = max(highs)
    if peak <= 0 or 1 / 16 < peak <= 1:  # Floats usually run from 0 to 1.
        return black, 1.0
    white = 2.0 ** math.ceil(math.log2(peak))
    if white >= 256:  # Whole numbers end at 255, 4095 or 65535.
        white -= 1
    return black, white


def open_picture(cell: object, levels: tuple[float, float] | None = None) -> "Image.Image":
    """A Pillow image in RGB, turned as its camera meant, and reduced if it is large.

    Where its values are not bytes, the `levels` are black and white. By default they are its own.
    """
    from PIL import Image, ImageOps

    cell = unwrapped(cell)
    if hasattr(cell, "ndim"):
        pixels = np.asarray(cell)
        cell = Image.fromarray(_as_bytes(pixels, levels))
    with _opened(cell) as picture:
        if picture is not cell:  # The user's own image must not change.
            factor = _reduction(picture)
            picture.draft(None, (picture.width // factor or 1, picture.height // factor or 1))
        picture.load()
        if levels is None and _is_deep(picture):
            levels = _stretched(*_extremes(np.asarray(strip) for strip in _strips(picture, 1)))

        # A copy of the whole in RGB could take many times the memory of the picture itself.
        factor = _reduction(picture)
        size = math.ceil(picture.width / factor), math.ceil(picture.height / factor)
        reduced = Image.new("RGB", size)
        top = 0
        for strip in _strips(picture, factor):
            reduced.paste(_in_rgb(strip, levels).reduce(factor), (0, top))
            top += strip.height // factor
        reduced.getexif()[_ORIENTATION] = orientation_of(picture)
    return ImageOps.exif_transpose(reduced)


@contextmanager
def _opened(cell: object) -> Iterator["Image.Image"]:
    """A picture of which only the header has been read. A fault in reading the rest names it."""
    from PIL import Image

    with _PILLOWS_LIMIT:
        # Pillow's limit, which would refuse a phone's photo, can only be set for the process.
        limit = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = MOST_PIXELS
        try:
            if isinstance(cell, Image.Image):
                yield _checked_size(cell)
            elif isinstance(cell, str | os.PathLike | bytes):
                Image.MAX_IMAGE_PIXELS = None
                with Image.open(io.BytesIO(cell) if isinstance(cell, bytes) else cell) as picture:
                    Image.MAX_IMAGE_PIXELS = MOST_PIXELS
                    yield _checked_size(picture)
            else:
                raise ValueError("not a picture")
        except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
            damage = _in_words(error, cell)
            name = str(getattr(cell, "filename", "") or cell)[:200]
            unreadable = UnreadablePictureError(f"The picture {name!r} cannot be read: {damage}.")
            unreadable.damage = damage
            raise unreadable from error
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _checked_size(picture: "Image.Image") -> "Image.Image":
    if picture.width * picture.height > MOST_PIXELS:
        raise ValueError(
            f"too large ({picture.width:,} by {picture.height:,} pixels; the limit is "
            f"{MOST_PIXELS // 10**6} megapixels)"
        )
    return picture


def _in_words(error: Exception, cell: object) -> str:
    from PIL import UnidentifiedImageError

    if isinstance(error, FileNotFoundError):
        return "there is no such file"
    if isinstance(error, UnidentifiedImageError):
        is_empty = isinstance(cell, str | os.PathLike) and not os.path.getsize(cell)
        return "empty" if is_empty else "not a picture"
    if "truncated" in str(error).lower():
        return "truncated"
    return getattr(error, "strerror", None) or str(error)


def _is_deep(picture: "Image.Image") -> bool:
    """Whether a picture has over 8 bits, which Pillow would clip and not scale."""
    return picture.mode[0] in "IF"


def _reduction(picture: "Image.Image") -> int:
    return math.isqrt(picture.width * picture.height // _ENOUGH_PIXELS) or 1


def _strips(picture: "Image.Image", factor: int) -> Iterator["Image.Image"]:
    """A picture from top to bottom, in parts whose height is a multiple of the `factor`."""
    height = factor * (_ENOUGH_PIXELS // (factor * picture.width) + 1)
    for top in range(0, picture.height, height):
        yield picture.crop((0, top, picture.width, min(top + height, picture.height)))


def _extremes(parts: Iterable[np.ndarray]) -> tuple[float, float]:
    """The least and the greatest finite value, of which zero is always one."""
    low = high = 0.0
    for part in parts:
        finite = part[np.isfinite(part)]
        low = min(low, float(finite.min(initial=0)))
        high = max(high, float(finite.max(initial=0)))
    return low, high


def _stretched(low: float, high: float) -> tuple[float, float]:
    """The levels of a picture that is seen alone."""
    return low, max(high, low + 1)


def _in_rgb(picture: "Image.Image", levels: tuple[float, float] | None) -> "Image.Image":
    from PIL import Image

    if _is_deep(picture):
        picture = Image.fromarray(_as_bytes(np.asarray(picture), levels))
    # Without a white ground, a black drawing on a transparent one would be all black.
    if picture.mode.endswith("A") or "transparency" in picture.info:
        ground = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(ground, picture.convert("RGBA"))
    return picture.convert("RGB")


def _as_bytes(pixels: np.ndarray, levels: tuple[float, float] | None) -> np.ndarray:
    """Pixels from 0 to 255, with the channels last, or with no channels if they are grey."""
    if pixels.ndim == 3 and pixels.shape[2] not in (1, 3, 4):
        pixels = np.moveaxis(pixels, 0, 2)
    if pixels.dtype != np.uint8:
        black, white = levels or _stretched(*_extremes([pixels]))
        brightness = np.nan_to_num((pixels.astype(float) - black) / (white - black))
        pixels = np.rint(255 * brightness.clip(0, 1)).astype(np.uint8)
    if pixels.shape[2:] == (1,):
        return pixels[..., 0]
    return pixels
