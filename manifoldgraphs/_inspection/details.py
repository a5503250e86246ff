"""What a person knows a row by: its text, its columns and its picture, matched to the nodes."""

from __future__ import annotations

import io
import os
from base64 import b64encode
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from math import isqrt
from typing import TYPE_CHECKING, Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from .._graph.space import sample_rows
from .._inputs.containers import are_named, as_native, is_frame
from .._inputs.features import Rows
from .._inputs.pictures import open_picture, unwrapped
from .._inputs.table import is_table
from .._inputs.types import Nodes
from .._networkx.source import Source
from .._utils.options import warn
from .tables import unused_name

if TYPE_CHECKING:
    import pandas as pd
    from PIL.Image import Image

_DIGITS = 6  # The significant digits of a fraction that are worth reading.
_COMPARED_ROWS = 100  # These are enough to tell one column from another.
_MAX_PNG_SIDE = 32  # Up to this size every pixel shows, and a lossless file is small.
_CHANNEL_COUNTS = (1, 3, 4)


@dataclass(frozen=True)
class NodeValues:
    """One value a node. They stay in the user's container until some are asked for.

    `order` says where each node's value stands in `values`.
    """

    values: pd.Series | nw.Series | np.ndarray | Sequence[object]
    order: np.ndarray

    def take(self, nodes: Sequence[int] | np.ndarray) -> list:
        """The values at some nodes' positions, with None where one is missing."""
        rows = self.order[nodes]
        if hasattr(self.values, "iloc"):
            series = self.values.iloc[rows]
            return series.astype(object).where(series.notna(), None).tolist()
        if isinstance(self.values, nw.Series):
            found = self.values[rows].to_list()
        else:
            found = [self.values[row] for row in rows]
        return [None if _is_nan(value) else value for value in found]


def _is_nan(value: object) -> bool:
    return isinstance(value, float | np.floating) and bool(np.isnan(value))


class Details(NamedTuple):
    """The rows' text, if there is one, and their other columns."""

    text: NodeValues | None
    columns: dict[str, NodeValues]


def read_details(source: Source, text: object, data: object) -> Details:
    """`text` may name a column of `data` or a node attribute. By default it is the model's own."""
    nodes = source.graph.nodes
    columns = {} if data is None else read_columns(data, nodes)
    if text is None:
        if source.texts is None:
            return Details(None, columns)
        text = column_of(source.texts, columns) or source.texts
    if not isinstance(text, str):
        return Details(read_column(text, nodes, "text"), columns)
    if text in columns:
        return Details(columns.pop(text), columns)

    attribute = source.column(text)
    if all(value is None for value in attribute):
        raise ValueError(
            f"text={text!r} names no column of data and no node attribute. Give such a name, "
            "or one text a row."
        )
    return Details(read_column(attribute, nodes, "text"), columns)


def column_of(texts: np.ndarray, columns: dict[str, NodeValues]) -> str | None:
    """The name of the column that holds a model's own texts, so that they are not shown twice."""
    rows = sample_rows(len(texts), _COMPARED_ROWS)
    expected = texts[rows].tolist()
    for name, column in columns.items():
        if [as_text(value).strip() for value in column.take(rows)] == expected:
            return name
    return None


def read_columns(data: Any, nodes: Nodes) -> dict[str, NodeValues]:
    """The columns of a table or a 2-D array. Anything else is one column."""
    data = as_native(data)
    if is_frame(data):
        named_columns = list(data.items())
    elif is_table(data):
        data = nw.from_native(data, eager_only=True)
        named_columns = list(zip(data.columns, data.iter_columns(), strict=True))
    elif isinstance(data, np.ndarray) and data.ndim == 2:
        named_columns = list(enumerate(data.T))
    else:
        name = getattr(data, "name", None) or "text"
        return {str(name): read_column(data, nodes, "data")}

    order = _row_order(data, nodes, "data")
    columns: dict[str, NodeValues] = {}
    for name, values in named_columns:
        columns[unused_name(str(name), columns)] = NodeValues(values, order)
    return columns


def read_column(values: Any, nodes: Nodes, argument: str) -> NodeValues:
    """One value a node, from a mapping, a Series or a sequence. Errors name the `argument`."""
    if isinstance(values, Mapping):
        if not any(node in values for node in nodes):
            raise ValueError(
                f"No key of {argument} is a row. Rows have names such as {nodes[0]!r}."
            )
        values = [values.get(node) for node in nodes]
    if len(getattr(values, "shape", ())) > 1:
        raise ValueError(f"{argument} must be one column; got the shape {values.shape}.")
    order = _row_order(values, nodes, argument)
    if hasattr(values, "iloc"):
        return NodeValues(values, order)
    values = nw.from_native(values, allow_series=True, pass_through=True)
    if not isinstance(values, nw.Series | np.ndarray):
        values = list(values)
    return NodeValues(values, order)


def _row_order(values: Any, nodes: Nodes, argument: str) -> np.ndarray:
    """Where each node stands in `values`: by name if both have names, and else by position."""
    if isinstance(values, str | bytes | set) or not hasattr(values, "__len__"):
        raise TypeError(f"{argument} must have one entry a row; got {type(values).__name__}.")
    if hasattr(values, "iloc") and values.index.tolist() != list(nodes):
        if are_named(nodes):
            return _order_by_name(values.index, nodes, argument)
        if len(values) == len(nodes) and set(values.index.tolist()) == set(nodes):
            warn(
                f"The index of {argument} is shuffled and the rows have no names, so they are "
                "matched by position. Use reset_index(drop=True) to keep that, or else "
                "sort_index()."
            )
    if len(values) != len(nodes):
        raise ValueError(f"{argument} has {len(values):,} entries for {len(nodes):,} rows.")
    return np.arange(len(nodes))


def _order_by_name(index: pd.Index, nodes: Nodes, argument: str) -> np.ndarray:
    if index.has_duplicates:
        repeated = index[index.duplicated()].tolist()[0]
        raise ValueError(f"The index of {argument} repeats {repeated!r}.")
    position_of = {key: position for position, key in enumerate(index.tolist())}
    for node in nodes:
        if node not in position_of:
            raise ValueError(
                f"The index of {argument} lacks the row {node!r}. It is matched to the rows by "
                "name; a list or an array is matched by position."
            )
    return np.array([position_of[node] for node in nodes], np.intp)


def as_text(value: object) -> str:
    """A cell, as a person would write it."""
    if value is None:
        return ""
    if isinstance(value, float | np.floating):
        # A large number may be an id or an amount, so it keeps its digits and gets no exponent.
        if 10**_DIGITS <= abs(float(value)) < 2**53:
            return f"{value:.0f}"
        return f"{value:.{_DIGITS}g}"
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


class _PixelRange(NamedTuple):
    black: float
    white: float

    @classmethod
    def of(cls, pixels: np.ndarray) -> _PixelRange:
        black = min(float(np.nanmin(pixels)), 0)
        white = float(np.nanmax(pixels))
        return cls(black, white if white > black else black + 1)


@dataclass(frozen=True)
class Thumbnails:
    """One image a node, small enough to put in a page.

    Images that came as one array share a `pixel_range`. One that cannot be read is an error if it
    `is_required`, and else a warning.
    """

    images: NodeValues
    nodes: Nodes
    pixel_range: _PixelRange | None = None
    is_required: bool = True

    @classmethod
    def of(cls, source: Source | Rows, images: object = None) -> Thumbnails | None:
        """Those that are given, or else the source's own, whose files may have moved since."""
        nodes = source.nodes if isinstance(source, Rows) else source.graph.nodes
        if images is not None:
            return cls.read(images, nodes)
        if source.images is None:
            return None
        return cls(NodeValues(source.images, np.arange(len(nodes))), nodes, is_required=False)

    @classmethod
    def read(cls, images: Any, nodes: Nodes) -> Thumbnails:
        """From an array or table of pixels, or from arrays, Pillow images, paths or bytes."""
        if len(getattr(images, "shape", ())) < 2:
            thumbnails = cls(read_column(images, nodes, "images"), nodes)
        else:
            order = _row_order(images, nodes, "images")
            if is_frame(images) or is_table(images):
                images = images.to_numpy()
            stack = np.asarray(images)
            _checked_pixels(stack[0])
            thumbnails = cls(NodeValues(stack, order), nodes, _PixelRange.of(stack))
        thumbnails.uri(0, side=1)  # This refuses a wrong kind of image at once.
        return thumbnails

    def uri(self, position: int, side: int) -> str | None:
        """A node's image as a data URI, at most `side` pixels wide and high."""
        [value] = self.images.take([position])
        if value is None:
            return None
        try:
            image = self._thumbnail(value, self.nodes[position], side)
        except ValueError:
            if self.is_required:
                raise
            warn("Some pictures can no longer be read from their files, and are not shown.")
            return None
        file_format = "png" if max(image.size) <= _MAX_PNG_SIDE else "webp"
        file = io.BytesIO()
        image.save(file, file_format)
        return f"data:image/{file_format};base64,{b64encode(file.getvalue()).decode()}"

    def _thumbnail(self, value: object, node: Hashable, side: int) -> Image:
        from PIL import Image  # Pillow comes with Matplotlib.

        value = unwrapped(value)
        if isinstance(value, str | os.PathLike | bytes) or hasattr(value, "getexif"):
            try:
                value = open_picture(value)
            except ValueError as error:
                raise ValueError(f"The image of row {node!r} cannot be read. {error}") from error
        # The modes I and F have more than 8 bits, so they must be scaled as arrays are.
        if isinstance(value, Image.Image) and value.mode[0] not in "IF":
            image = value
        else:
            pixels = _checked_pixels(np.asarray(value))
            black, white = self.pixel_range or _PixelRange.of(pixels)
            shades = np.nan_to_num((pixels.astype(float) - black) / (white - black)).clip(0, 1)
            image = Image.fromarray(np.rint(255 * shades).astype(np.uint8))

        # Converting also copies, so the user's own image is not shrunk.
        image = image.convert(image.mode if image.mode in ("L", "RGB") else "RGBA")
        image.thumbnail((side, side))
        image.info.clear()  # A colour profile can be larger than the thumbnail.
        return image


def _checked_pixels(pixels: np.ndarray) -> np.ndarray:
    """One image as rows, columns and perhaps channels. It may come flat, or with channels first."""
    if pixels.ndim == 1:
        side = isqrt(len(pixels))
        if side * side == len(pixels):
            pixels = pixels.reshape(side, side)
    if pixels.ndim == 3:
        first, _, last = pixels.shape
        if first in _CHANNEL_COUNTS and last not in _CHANNEL_COUNTS:
            pixels = np.moveaxis(pixels, 0, 2)

    has_channels = pixels.ndim == 3 and pixels.shape[2] in _CHANNEL_COUNTS
    if not (pixels.ndim == 2 or has_channels) or not pixels.size or pixels.dtype.kind not in "biuf":
        raise ValueError(
            "Each of the images must be a path, a Pillow image, or numbers of shape (height, "
            f"width) with 1, 3 or 4 channels; got {pixels.dtype} of shape {pixels.shape}."
        )
    if has_channels and pixels.shape[2] == 1:
        return pixels[..., 0]
    return pixels
