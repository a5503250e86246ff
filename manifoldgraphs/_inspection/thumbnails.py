"""The rows' images, small enough to put in a page. Pillow comes with Matplotlib."""

import io
import os
from base64 import b64encode
from collections.abc import Hashable
from dataclasses import dataclass
from math import isqrt
from typing import Any

import numpy as np

from .._inputs.features import Nodes, Rows, is_frame
from .._inputs.table import is_table
from .._networkx.source import Source
from .._utils.options import warn
from .details import NodeValues, read_column, row_order

_LOSSLESS_SIDE = 32  # Up to here every pixel shows, and PNG is small.
_CHANNELS = 1, 3, 4


@dataclass(frozen=True)
class Thumbnails:
    """One image a node. If they came as one array, all share its `limits` of black and white."""

    cells: NodeValues
    nodes: Nodes
    limits: tuple[float, float] | None
    is_required: bool = True

    @classmethod
    def of(cls, source: Source | Rows, images: Any = None) -> "Thumbnails | None":
        """Those that are given, or else the source's own, whose files may have moved since."""
        nodes = source.nodes if isinstance(source, Rows) else source.graph.nodes
        if images is not None:
            return cls.read(images, nodes)
        if source.images is None:
            return None
        return cls(NodeValues(source.images, np.arange(len(nodes))), nodes, None, False)

    @classmethod
    def read(cls, images: Any, nodes: Nodes) -> "Thumbnails":
        """From an array or table of pixels, or from arrays, Pillow images, paths or bytes."""
        if len(getattr(images, "shape", ())) < 2:
            found = cls(read_column(images, nodes, "images"), nodes, None)
        else:
            order = row_order(images, nodes, "images")
            stack = images.to_numpy() if is_frame(images) or is_table(images) else images
            stack = np.asarray(stack)
            _check_pixels(stack[0])
            found = cls(NodeValues(stack, order), nodes, _limits(stack))
        found.uri(0, 1)  # A wrong kind of image is refused at once.
        return found

    def uri(self, position: int, side: int) -> str | None:
        """A node's image as a data URI, at most `side` pixels wide and high."""
        (value,), file = self.cells.take([position]), io.BytesIO()
        if value is None:
            return None
        try:
            image = self._open(value, self.nodes[position], side)
        except ValueError:
            if self.is_required:
                raise
            warn("Some pictures can no longer be read from their files, and are not shown.")
            return None
        kind = "png" if max(image.size) <= _LOSSLESS_SIDE else "webp"
        image.save(file, kind)
        return f"data:image/{kind};base64,{b64encode(file.getvalue()).decode()}"

    def _open(self, value: Any, node: Hashable, side: int) -> Any:
        from PIL import Image, ImageOps

        image: Any = value
        if isinstance(value, str | os.PathLike | bytes):
            try:
                with Image.open(io.BytesIO(value) if isinstance(value, bytes) else value) as opened:
                    opened.draft(None, (side, side))  # A JPEG decodes faster at a smaller size.
                    image = ImageOps.exif_transpose(opened)
            except OSError as error:
                raise ValueError(f"The image of row {node!r} cannot be read: {error}") from error
        if not isinstance(image, Image.Image) or image.mode[0] in "IF":  # Those have over 8 bits.
            pixels = _check_pixels(np.asarray(image))
            low, high = self.limits or _limits(pixels)
            shades = np.nan_to_num((pixels.astype(float) - low) / (high - low)).clip(0, 1)
            image = Image.fromarray(np.rint(255 * shades).astype(np.uint8))
        image = image.convert(image.mode if image.mode in ("L", "RGB") else "RGBA")
        image.thumbnail((side, side))
        image.info.clear()  # A colour profile can be larger than the thumbnail.
        return image


def _check_pixels(pixels: np.ndarray) -> np.ndarray:
    """One image as rows, columns and perhaps channels."""
    if pixels.ndim == 1 and isqrt(len(pixels)) ** 2 == len(pixels):
        pixels = pixels.reshape(isqrt(len(pixels)), isqrt(len(pixels)))
    if pixels.ndim == 3 and pixels.shape[2] not in _CHANNELS:
        pixels = np.moveaxis(pixels, 0, 2) if len(pixels) in _CHANNELS else pixels
    is_image = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in _CHANNELS)
    if not is_image or not pixels.size or pixels.dtype.kind not in "biuf":
        raise ValueError(
            "Each of the images must be a path, a Pillow image, or numbers of shape (height, "
            f"width) with 1, 3 or 4 channels; got {pixels.dtype} of shape {pixels.shape}."
        )
    return pixels[..., 0] if pixels.ndim == 3 and pixels.shape[2] == 1 else pixels


def _limits(pixels: np.ndarray) -> tuple[float, float]:
    low, high = min(float(np.nanmin(pixels)), 0), float(np.nanmax(pixels))
    return low, high if high > low else low + 1
