"""What a person knows a row by: its text and its columns, matched to the nodes."""

import io
import os
from base64 import b64encode
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from datetime import datetime
from math import isqrt
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._graph.space import sample_rows
from .._inputs.features import Nodes, Rows, are_named, is_frame
from .._inputs.table import is_table
from .._networkx.source import Source
from .._utils.options import warn

_DIGITS = 6  # Significant digits of a fraction that are worth reading.
_COMPARED = 100  # Rows that tell one column from another.


@dataclass(frozen=True)
class NodeValues:
    """One value a node. They stay in the user's container until some are asked for."""

    values: Any
    order: np.ndarray

    def take(self, nodes: Any) -> list[Any]:
        """The values at some nodes' positions, with None where one is missing."""
        values, rows = self.values, self.order[nodes]
        if hasattr(values, "iloc"):
            found = values.iloc[rows]
            return found.astype(object).where(found.notna(), None).tolist()
        found = (
            values[rows].to_list() if isinstance(values, nw.Series) else [values[r] for r in rows]
        )
        return [None if isinstance(v, float | np.floating) and np.isnan(v) else v for v in found]


@dataclass(frozen=True)
class Details:
    """The rows' text, if there is one, and their other columns."""

    text: NodeValues | None
    columns: dict[str, NodeValues]


def read_details(source: Source, text: Any, data: Any) -> Details:
    """`text` may name a column of `data` or a node attribute. By default it is the model's own."""
    nodes = source.graph.nodes
    columns = {} if data is None else read_columns(data, nodes)
    if text is None and source.texts is not None:
        text = column_of(source.texts, columns) or source.texts
    if isinstance(text, str):
        if text in columns:
            return Details(columns.pop(text), columns)
        name, text = text, source.column(text)
        if all(value is None for value in text):
            raise ValueError(
                f"text={name!r} names no column of data and no node attribute. Give such a name, "
                "or one text a row."
            )
    return Details(None if text is None else read_column(text, nodes, "text"), columns)


def column_of(texts: np.ndarray, columns: dict[str, NodeValues]) -> str | None:
    """The name of the column that holds a model's own texts, so that they are not shown twice."""
    rows = sample_rows(len(texts), _COMPARED)
    for name, column in columns.items():
        if [as_text(value).strip() for value in column.take(rows)] == texts[rows].tolist():
            return name
    return None


def read_columns(data: Any, nodes: Nodes) -> dict[str, NodeValues]:
    """The columns of a table or a 2-D array. Anything else is one column."""
    columns: Any
    if is_frame(data):
        columns = data.items()
    elif is_table(data):
        data = nw.from_native(data, eager_only=True)
        columns = zip(data.columns, data.iter_columns(), strict=True)
    elif isinstance(data, np.ndarray) and data.ndim == 2:
        columns = enumerate(data.T)
    else:
        return {str(getattr(data, "name", None) or "text"): read_column(data, nodes, "data")}
    found: dict[str, NodeValues] = {}
    order = row_order(data, nodes, "data")
    for name, values in columns:
        found[unused_name(str(name), found)] = NodeValues(values, order)
    return found


def read_column(values: Any, nodes: Nodes, name: str) -> NodeValues:
    """One value a node, from a mapping, a Series or a sequence."""
    if isinstance(values, Mapping):
        if not any(node in values for node in nodes):
            raise ValueError(f"No key of {name} is a row. Rows have names such as {nodes[0]!r}.")
        values = [values.get(node) for node in nodes]
    if len(getattr(values, "shape", ())) > 1:
        raise ValueError(f"{name} must be one column; got the shape {values.shape}.")
    order = row_order(values, nodes, name)
    if not hasattr(values, "iloc"):
        values = nw.from_native(values, allow_series=True, pass_through=True)
        values = values if isinstance(values, nw.Series | np.ndarray) else list(values)
    return NodeValues(values, order)


def row_order(values: Any, nodes: Nodes, name: str) -> np.ndarray:
    """Where each node stands in `values`: by name if both have names, and else by position."""
    if isinstance(values, str | bytes | set) or not hasattr(values, "__len__"):
        raise TypeError(f"{name} must have one entry a row; got {type(values).__name__}.")
    keys = values.index.tolist() if hasattr(values, "iloc") else None
    if keys is not None and keys != list(nodes):
        if are_named(nodes):
            return _order_by_name(values.index, nodes, name)
        if len(keys) == len(nodes) and set(keys) == set(nodes):
            warn(
                f"The index of {name} is shuffled and the rows have no names, so they are matched "
                "by position. Use reset_index(drop=True) to keep that, or else sort_index()."
            )
    if len(values) != len(nodes):
        raise ValueError(f"{name} has {len(values):,} entries for {len(nodes):,} rows.")
    return np.arange(len(nodes))


def _order_by_name(index: Any, nodes: Nodes, name: str) -> np.ndarray:
    if index.has_duplicates:
        raise ValueError(f"The index of {name} repeats {index[index.duplicated()].tolist()[0]!r}.")
    position_of = {key: position for position, key in enumerate(index.tolist())}
    for node in nodes:
        if node not in position_of:
            raise ValueError(
                f"The index of {name} lacks the row {node!r}. It is matched to the rows by name; "
                "a list or an array is matched by position."
            )
    return np.array([position_of[node] for node in nodes], np.intp)


def unused_name(name: str, taken: Any) -> str:
    """The name, with a mark added until it is not among those taken."""
    while name in taken:
        name += "_"
    return name


def as_text(value: Any) -> str:
    """A cell, as a person would write it."""
    if isinstance(value, float | np.floating):
        is_large = 10**_DIGITS <= abs(float(value)) < 2**53
        return f"{value:.0f}" if is_large else f"{value:.{_DIGITS}g}"
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)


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
