"""A column of texts or pictures as vectors, from the ``encoder=`` that a user gives."""

import inspect
import io
import os
import pickle
import re
from dataclasses import dataclass, field
from functools import lru_cache, partial
from hashlib import blake2b
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.decomposition import TruncatedSVD
from tqdm import tqdm

from .._utils.extras import import_extra
from .._utils.process import one_blas_thread
from .._utils.stored import Stored
from .columns import TEXT_VARIANCE, Column
from .magnitudes import clear_empty_axes

_PICTURE = re.compile(r".*\.(jpe?g|png|gif|bmp|tiff?|webp|avif|p[bgp]m)", re.I)
_BATCH = {"image": 32, "text": 256}  # A second or two of a small model's work.
_PATIENCE = 3  # Seconds after which a bar shows, even if none was asked for.
_SIDE = 16  # Of a picture that is compared by its pixels.
_SPARSE_AXES = 256  # Beside dense columns, counts of terms are reduced to this many.


@dataclass(frozen=True)
class Encoding:
    """How to encode. `cache` maps keys of 16 bytes to vectors, and needs `get` and `update`."""

    progress: bool = False
    cache: Any = field(default_factory=dict)


def holds_pictures(column: Column) -> bool:
    """Whether most cells are pictures: Pillow images, pixels, or the names or bytes of files."""
    probe = [] if column.kind else column.probe
    return sum(map(_is_picture, probe)) > len(probe) / 2


def _is_picture(cell: Any) -> bool:
    if isinstance(cell, str | os.PathLike):
        return bool(_PICTURE.fullmatch(str(cell).strip()))
    if isinstance(cell, bytes):
        return cell.startswith((b"\x89PNG", b"\xff\xd8", b"GIF8", b"RIFF"))
    return hasattr(cell, "getpixel") or getattr(cell, "ndim", 0) >= 2


def digest(cell: Any, salt: str = "") -> bytes:
    """16 bytes that stand for a cell's contents."""
    if hasattr(cell, "getpixel"):
        cell = np.asarray(cell.convert("RGB") if cell.mode == "P" else cell)
    if isinstance(cell, str | os.PathLike):
        content = str(cell).encode(errors="surrogatepass")
    elif hasattr(cell, "__array__") and (array := np.asarray(cell)).dtype != object:
        content = f"{array.shape}{array.dtype}".encode() + array.tobytes()
    else:  # Another object's text may leave out what tells it from the next.
        content = pickle.dumps(cell, protocol=5)
    return blake2b(salt.encode() + b"\0" + content, digest_size=16).digest()


class EmbeddingEncoder(Stored):
    """Runs a model's name, a transformer, an object with `encode`, or a function, on a column.

    A gap is never encoded, and gets a vector of zeros.
    """

    def __init__(self, model: Any, kind: str) -> None:
        self.is_transformer = hasattr(model, "fit_transform") and not hasattr(model, "encode")
        model = os.fspath(model) if isinstance(model, os.PathLike) else model
        if isinstance(model, type) or not (
            self.is_transformer or callable(model) or hasattr(model, "encode")
        ):
            raise TypeError(
                "encoder must be a model's name, a scikit-learn transformer, an object with "
                "encode, a function from a list to an array, or a mapping from columns to those; "
                f"got {model!r}."
            )
        self.model = clone(model, safe=False) if self.is_transformer else model
        self.kind, self.tabular = kind, False
        self.width, self.scale, self.reducer = 0, 1.0, None
        self.takes_matrix = False

    def read(self, column: Column, encoding: Encoding) -> Any:
        """The cells' vectors. The first call fits a transformer."""
        known = np.flatnonzero([not _is_blank(cell) for cell in column.cells])
        if not len(known):
            return np.zeros((len(column.cells), self.width), np.float32)
        cells = column.cells[known].tolist()
        if self.kind == "text":
            cells = [cell if isinstance(cell, str) else str(cell) for cell in cells]
        if self.is_transformer:
            vectors = self._checked(self._transform(cells), len(cells), column.name)
        else:
            vectors = self._embed(cells, column.name, encoding)
        if len(known) == len(column.cells):
            return vectors
        ones, shape = np.ones(len(known), vectors.dtype), (len(column.cells), len(known))
        return sparse.csr_array((ones, (known, np.arange(len(known)))), shape) @ vectors

    def fit_beside_others(self, vectors: Any) -> None:
        """Make the vectors dense, and weigh them as a column of text is weighed."""
        if sparse.issparse(vectors) and self.width > _SPARSE_AXES:
            reducer = TruncatedSVD(min(_SPARSE_AXES, vectors.shape[0]), random_state=0)
            with one_blas_thread():
                clear_empty_axes(reducer.fit(vectors))
            self.reducer, self.width = reducer.components_.T, len(reducer.components_)
        points = self.encode(vectors)
        points = points.toarray() if sparse.issparse(points) else points
        self.width, variance = points.shape[1], min(TEXT_VARIANCE, points.shape[1])
        self.scale = float(np.sqrt(points.var(axis=0, dtype=float).sum() / variance)) or 1.0

    def encode(self, vectors: Any) -> Any:
        if self.reducer is not None and vectors.shape[1] != self.width:
            vectors = vectors @ self.reducer
        return vectors if self.scale == 1 else vectors / self.scale

    def _transform(self, cells: list[Any]) -> Any:
        method = self.model.transform if self.width else self.model.fit_transform
        try:
            with config_context(transform_output="default"):
                return method(np.array(cells, object)[:, None] if self.takes_matrix else cells)
        except ValueError as error:  # Nothing else tells a OneHotEncoder from a TfidfVectorizer.
            if self.takes_matrix or "Expected 2D array" not in str(error):
                raise
        self.takes_matrix = self.tabular = True
        return self._transform(cells)

    def _embed(self, cells: list[Any], name: Any, encoding: Encoding) -> np.ndarray:
        salt = _identity(self.model)
        keys = [digest(cell, salt + self._stamp(cell)) for cell in cells]
        found = {key: encoding.cache.get(key) for key in set(keys)}
        cell_of = {key: cell for key, cell in zip(keys, cells, strict=True) if found[key] is None}
        todo, size = list(cell_of), _BATCH.get(self.kind, _BATCH["text"])
        if isinstance(self.model, str) and self.kind == "text":
            todo.sort(key=lambda key: len(cell_of[key]))  # A batch is padded to its longest.
        delay = 0 if encoding.progress else _PATIENCE
        with tqdm(desc=f"Encoding {name}", total=len(todo), delay=delay, disable=not todo) as bar:
            for start in range(0, len(todo), size):
                batch = todo[start : start + size]
                vectors = self._checked(self._call([cell_of[k] for k in batch]), len(batch), name)
                vectors = vectors.toarray() if sparse.issparse(vectors) else vectors
                found |= (new := dict(zip(batch, vectors.astype(np.float32), strict=True)))
                encoding.cache.update(new)
                bar.update(len(batch))
        return self._checked([found[key] for key in keys], len(keys), name)

    def _stamp(self, cell: Any) -> str:
        """A picture's size, so that a file that was replaced is encoded again."""
        if self.kind != "image" or not isinstance(cell, str | os.PathLike):
            return ""
        if isinstance(self.model, str) and not os.path.isfile(cell):
            raise ValueError(f"The picture {str(cell)!r} cannot be read: there is no such file.")
        return str(os.path.getsize(cell)) if os.path.isfile(cell) else ""

    def _call(self, cells: list[Any]) -> Any:
        if isinstance(self.model, str):
            model = _pretrained(self.model)
            if self.kind not in model.modalities:
                raise ValueError(
                    f"The model {self.model!r} encodes {' and '.join(map(str, model.modalities))}, "
                    f"but was given {self.kind}, such as {str(cells[0])[:80]!r}."
                )
            items = list(map(_open_picture, cells)) if self.kind == "image" else cells
            return model.encode(items, normalize_embeddings=True, show_progress_bar=False)
        try:
            return getattr(self.model, "encode", self.model)(cells)
        except OSError:
            for cell in cells if self.kind == "image" else ():
                _open_picture(cell)  # This names the file, if one is at fault.
            raise

    def _checked(self, vectors: Any, n_cells: int, name: Any) -> Any:
        vectors = sparse.csr_array(vectors) if sparse.issparse(vectors) else np.asarray(vectors)
        vectors = vectors[:, None] if vectors.ndim == 1 else vectors
        width = self.width if self.reducer is None else len(self.reducer)
        if vectors.ndim != 2 or vectors.shape != (n_cells, width or vectors.shape[1] or 1):
            raise ValueError(
                f"The encoder of {name!r} must give one vector a cell, always of one length; for "
                f"{n_cells} cells it gave the shape {vectors.shape}."
            )
        numbers = vectors.data if sparse.issparse(vectors) else vectors
        if numbers.dtype.kind not in "biuf" or not np.isfinite(numbers).all():
            raise ValueError(f"The encoder of {name!r} gave NaN, infinity or what is no number.")
        self.width = self.width or vectors.shape[1]
        return vectors if vectors.dtype == np.float32 else vectors.astype(np.float64)


class Pixels(Stored):
    """The encoder of pictures for which none was given."""

    def encode(self, cells: list[Any]) -> np.ndarray:
        small = (_open_picture(cell).resize((_SIDE, _SIDE)) for cell in cells)
        return np.array([np.ravel(picture) for picture in small]) / 255


def _is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def _identity(model: Any, depth: int = 3) -> str:
    """What a cache knows an encoder by: its code, and the strings that it holds, such as names.

    Numbers and lists are left out, since they may count its calls.
    """
    if isinstance(model, str):
        return model
    if not depth or isinstance(model, ModuleType | type):
        return ""
    if isinstance(model, FunctionType):
        code, seen = model.__code__, inspect.getclosurevars(model)
        constants = [each for each in code.co_consts if isinstance(each, str | int | float)]
        own = f"{code.co_code.hex()}{code.co_names}{constants}"
        parts = [*seen.nonlocals.values(), *seen.globals.values(), *(model.__defaults__ or ())]
    elif isinstance(model, partial):
        own, parts = "", [model.func, *model.args, *map(repr, model.keywords.items())]
    elif isinstance(model, MethodType):
        own, parts = model.__name__, [model.__self__]
    else:  # A sentence-transformers model knows its name only in its card.
        own = type(model).__name__ if callable(getattr(model, "encode", model)) else ""
        parts = list(getattr(model, "__dict__", {}).values())
        parts = [model.model_card_data.base_model] if hasattr(model, "model_card_data") else parts
    return own + "".join(_identity(part, depth - 1) for part in parts)


@lru_cache(2)
def _pretrained(name: str) -> Any:
    library = import_extra("sentence_transformers", "encode")
    try:
        return library.SentenceTransformer(name)
    except OSError as error:
        raise ValueError(
            f"encoder={name!r} is no model that can be loaded, from a folder or from the Hugging "
            f"Face hub: {str(error).splitlines()[0]}"
        ) from error


def _open_picture(cell: Any) -> Any:
    """A Pillow image in RGB, turned as its camera meant."""
    from PIL import Image, ImageOps

    if isinstance(cell, str | os.PathLike | bytes):
        try:
            with Image.open(io.BytesIO(cell) if isinstance(cell, bytes) else cell) as opened:
                cell = ImageOps.exif_transpose(opened)
        except (OSError, Image.DecompressionBombError) as error:
            raise ValueError(f"The picture {str(cell)[:200]!r} cannot be read: {error}") from error
    if not isinstance(cell, Image.Image) or cell.mode[0] in "IF":  # Those have over 8 bits.
        pixels = np.asarray(cell)
        if pixels.ndim == 3 and pixels.shape[2] not in (1, 3, 4):
            pixels = np.moveaxis(pixels, 0, 2)
        if pixels.dtype != np.uint8:
            pixels = pixels.astype(float) - min(float(pixels.min()), 0)
            pixels = np.rint(255 * pixels / max(pixels.max(), 1)).astype(np.uint8)
        cell = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    if "A" in cell.mode or "transparency" in cell.info:  # Or a black drawing would be all black.
        cell = Image.alpha_composite(Image.new("RGBA", cell.size, "white"), cell.convert("RGBA"))
    return cell.convert("RGB")
