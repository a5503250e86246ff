"""A column of texts or pictures as vectors, from the ``encoder=`` that a user gives."""

import inspect
import os
import pickle
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import partial
from hashlib import blake2b
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.decomposition import TruncatedSVD
from tqdm import tqdm

from .._utils.process import one_blas_thread
from .._utils.stored import Stored
from . import pictures, pretrained
from .columns import Column
from .list_encoders import TEXT_VARIANCE
from .magnitudes import clear_empty_axes
from .nested import as_text
from .texts import warn_of_long_texts
from .types import ColumnEncoderLike, Matrix, VectorCache

_PATIENCE = 3  # Seconds after which a bar shows, even if none was asked for.
_SPARSE_AXES = 256  # Beside dense columns, counts of terms are reduced to this many.


@dataclass(frozen=True)
class Encoding:
    """How to encode: whether to show a bar at once, and where to keep the vectors."""

    progress: bool = False
    cache: VectorCache = field(default_factory=dict[bytes, np.ndarray])


class EmbeddingEncoder(Stored):
    """Runs a model's name, a transformer, an object with `encode`, or a function, on a column.

    The `kind` of its cells is "text", "image" or "encoded". A gap is never encoded, and gets a
    vector of zeros. The `width` is 0 until a cell has been encoded. The `levels` are black and
    white in the pictures whose values are not bytes.
    """

    levels: tuple[float, float] | None = None
    reads_whole_texts = False  # A stored model of 0.3.0 goes on reading as it did in its fit.

    def __init__(self, model: ColumnEncoderLike, kind: str) -> None:
        if isinstance(model, os.PathLike):
            model = os.fspath(model)
        has_encode = hasattr(model, "encode")  # A model's name has one too.
        self.is_transformer = hasattr(model, "fit_transform") and not has_encode
        if isinstance(model, type) or not (self.is_transformer or has_encode or callable(model)):
            raise TypeError(
                "encoder must be a model's name, a scikit-learn transformer, an object with "
                "encode, a function from a list to an array, or a mapping from columns to those; "
                f"got {model!r}."
            )
        self.model: Any = clone(model, safe=False) if self.is_transformer else model
        self.kind = kind
        self.tabular = False
        self.takes_matrix = False
        self.width = 0
        self.scale = 1.0
        self.reducer: np.ndarray | None = None
        self.reads_whole_texts = pretrained.is_pretrained(model)

    def read(self, column: Column, encoding: Encoding) -> Matrix:
        """The cells' vectors. The first call fits a transformer."""
        n_rows = len(column.cells)
        known = np.flatnonzero([not _is_blank(cell) for cell in column.cells])
        if not len(known):
            return np.zeros((n_rows, self.width), np.float32)
        cells = column.cells[known].tolist()
        if self.kind == "text":
            cells = [cell if isinstance(cell, str) else as_text(cell) for cell in cells]

        if self.is_transformer:
            vectors = self._checked(self._transform(cells), len(cells), column.name)
        else:
            is_fitting = not self.width
            vectors = self._embed(cells, column.name, encoding)
            if is_fitting and self.kind == "text" and self.reads_whole_texts:
                warn_of_long_texts(column.name, cells)
                pretrained.warn_if_alike(self.model, cells, as_dense(vectors))
        if len(known) == n_rows:
            return vectors
        # A product puts each vector in its row, whether the vectors are dense or sparse.
        ones = np.ones(len(known), vectors.dtype)
        placement = sparse.csr_array((ones, (known, np.arange(len(known)))), (n_rows, len(known)))
        return placement @ vectors

    def fit_beside_others(self, vectors: Matrix) -> None:
        """Make the vectors dense, and weigh them as a column of text is weighed."""
        if sparse.issparse(vectors) and self.width > _SPARSE_AXES:
            svd = TruncatedSVD(min(_SPARSE_AXES, vectors.shape[0]), random_state=0)
            with one_blas_thread():
                clear_empty_axes(svd.fit(vectors))
            self.reducer = svd.components_.T
            self.width = len(svd.components_)
        points = as_dense(self.encode(vectors))
        self.width = points.shape[1]
        variance = points.var(axis=0, dtype=float).sum()
        self.scale = float(np.sqrt(variance / min(TEXT_VARIANCE, self.width))) or 1.0

    def encode(self, vectors: Matrix) -> Matrix:
        if self.reducer is not None and vectors.shape[1] != self.width:
            vectors = vectors @ self.reducer
        if self.scale == 1:
            return vectors
        return vectors / self.scale

    def _transform(self, cells: list[object]) -> ArrayLike:
        method = self.model.transform if self.width else self.model.fit_transform
        given = np.array(cells, object)[:, None] if self.takes_matrix else cells
        try:
            with config_context(transform_output="default"):
                return method(given)
        except ValueError as error:  # Nothing else tells a OneHotEncoder from a TfidfVectorizer.
            if self.takes_matrix or "Expected 2D array" not in str(error):
                raise
        self.takes_matrix = True
        self.tabular = True
        return self._transform(cells)

    def _embed(self, cells: list[object], name: Hashable, encoding: Encoding) -> Matrix:
        """Encode, in batches, the distinct cells that the cache lacks."""
        identity = _identity(self.model)
        salts = self._picture_salts(cells) if self.kind == "image" else [""] * len(cells)
        keys = [digest(cell, identity + salt) for cell, salt in zip(cells, salts, strict=True)]
        cell_of = dict(zip(keys, cells, strict=True))
        vector_of = {key: encoding.cache.get(key) for key in cell_of}
        todo = [key for key, vector in vector_of.items() if vector is None]
        if todo and isinstance(self.model, str):
            self._check_kind(cell_of[todo[0]], encoding.cache)
        if isinstance(self.model, str) and self.kind == "text":
            todo.sort(key=lambda key: len(str(cell_of[key])))  # A batch is padded to its longest.

        size = 32 if self.kind == "image" else 256  # A second or two of a small model's work.
        delay = 0 if encoding.progress else _PATIENCE
        with tqdm(desc=f"Encoding {name}", total=len(todo), delay=delay, disable=not todo) as bar:
            for start in range(0, len(todo), size):
                batch = todo[start : start + size]
                output = self._call([cell_of[key] for key in batch])
                vectors = as_dense(self._checked(output, len(batch), name)).astype(np.float32)
                new = dict(zip(batch, vectors, strict=True))
                vector_of.update(new)
                encoding.cache.update(new)
                bar.update(len(batch))
        return self._checked([vector_of[key] for key in keys], len(keys), name)

    @property
    def _opens_pictures(self) -> bool:
        """Whether the model gets pictures that we have opened, and not the cells as they are."""
        return isinstance(self.model, pictures.Pixels) or pretrained.is_pretrained(self.model)

    def _picture_salts(self, cells: list[object]) -> list[str]:
        """What a vector depends on beside its cell. The first call sets the `levels`.

        So a picture is encoded again if its file was replaced, or it is turned or lit otherwise.
        """
        salts = [pictures.file_hash(pictures.unwrapped(cell)) for cell in cells]
        if not self._opens_pictures:
            return salts
        own_levels = [pictures.own_levels(cell) for cell in cells]
        if not self.width and any(own_levels):
            self.levels = pictures.shared_levels(filter(None, own_levels))
        for row, cell in enumerate(cells):
            if own_levels[row] and self.levels:
                salts[row] += f"levels {self.levels}"
            if pictures.orientation_of(cell) != 1:
                salts[row] += f"orientation {pictures.orientation_of(cell)}"
        return salts

    def _check_kind(self, example: object, cache: VectorCache) -> None:
        kinds = kinds_taken(self.model, cache)
        if self.kind not in kinds:
            raise ValueError(
                f"The model {self.model!r} encodes {' and '.join(kinds) or 'other things'}, but "
                f"was given {self.kind}, such as {str(example)[:80]!r}."
            )

    def _call(self, cells: list[object]) -> ArrayLike:
        if self.kind == "image":
            cells = [self._as_taken(cell) for cell in cells]
        if self.kind == "text" and self.reads_whole_texts:
            return pretrained.encode_whole(self.model, list(map(str, cells)))
        if isinstance(self.model, str):
            return pretrained.encode(self.model, cells)
        try:
            return getattr(self.model, "encode", self.model)(cells)
        except OSError:
            if self.kind == "image":
                for cell in cells:
                    pictures.open_picture(cell)  # This names the file, if one is at fault.
            raise

    def _as_taken(self, picture: object) -> object:
        """A user's function takes a cell as it is, but Hugging Face's as a Pillow image."""
        if self._opens_pictures or pictures.is_picture_record(picture):
            return pictures.open_picture(picture, self.levels)
        return picture

    def _checked(self, output: object, n_cells: int, name: Hashable) -> Matrix:
        """A model's output as finite floats, with a row for each cell. It may set the width."""
        vectors = sparse.csr_array(output) if sparse.issparse(output) else np.asarray(output)
        if vectors.ndim == 1:
            vectors = vectors[:, None]
        width = self.width if self.reducer is None else len(self.reducer)
        if vectors.ndim != 2 or vectors.shape != (n_cells, width or vectors.shape[1] or 1):
            raise ValueError(
                f"The encoder of {name!r} must give one vector a cell, always of one length; for "
                f"{n_cells} cells it gave the shape {vectors.shape}."
            )
        numbers = vectors if isinstance(vectors, np.ndarray) else vectors.data
        if numbers.dtype.kind not in "biuf" or not np.isfinite(numbers).all():
            raise ValueError(f"The encoder of {name!r} gave NaN, infinity or what is no number.")
        self.width = self.width or vectors.shape[1]
        if vectors.dtype == np.float32:
            return vectors
        return vectors.astype(np.float64)


def as_dense(matrix: Matrix) -> np.ndarray:
    """A NumPy array, which is the matrix itself if that is one."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def _is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def kinds_taken(model: object, cache: VectorCache) -> list[str]:
    """Which of "text" and "image" a pretrained model encodes.

    The cache keeps the answer, so that a job whose vectors are all there never loads the model.
    """
    kinds = "text", "image"
    key = digest("", f"kinds taken by {_identity(model)}")
    are_taken = cache.get(key)
    if are_taken is None:
        modalities = pretrained.loaded(model).modalities
        are_taken = np.array([kind in modalities for kind in kinds], np.float32)
        cache.update({key: are_taken})
    return [kind for kind, is_taken in zip(kinds, are_taken, strict=True) if is_taken]


# The two functions below make the keys of cached vectors. Campaigns' files hold those keys, so
# neither may ever give another result.


def digest(cell: object, salt: str = "") -> bytes:
    """16 bytes that stand for a cell's contents."""
    if hasattr(cell, "getpixel"):
        picture: Any = cell
        cell = np.asarray(picture.convert("RGB") if picture.mode == "P" else picture)
    array = np.asarray(cell) if hasattr(cell, "__array__") else None
    if isinstance(cell, str | os.PathLike):
        content = str(cell).encode(errors="surrogatepass")
    elif array is not None and array.dtype != object:
        content = f"{array.shape}{array.dtype}".encode() + array.tobytes()
    else:  # Another object's text may leave out what tells it from the next.
        content = pickle.dumps(cell, protocol=5)
    return blake2b(salt.encode() + b"\0" + content, digest_size=16).digest()


def _identity(model: object, depth: int = 3) -> str:
    """What a cache knows an encoder by: its code, and the strings that it holds, such as names.

    Numbers and lists are left out, since they may count its calls.
    """
    if isinstance(model, str):
        return model
    if not depth or isinstance(model, ModuleType | type):
        return ""
    own = ""
    if isinstance(model, FunctionType):
        code = model.__code__
        constants = [each for each in code.co_consts if isinstance(each, str | int | float)]
        own = f"{code.co_code.hex()}{code.co_names}{constants}"
        seen = inspect.getclosurevars(model)
        parts = [*seen.nonlocals.values(), *seen.globals.values(), *(model.__defaults__ or ())]
    elif isinstance(model, partial):
        parts = [model.func, *model.args, *map(repr, model.keywords.items())]
    elif isinstance(model, MethodType):
        own = model.__name__
        parts = [model.__self__]
    else:
        if callable(getattr(model, "encode", model)):
            own = type(model).__name__
        if hasattr(model, "model_card_data"):  # Only there has sentence-transformers the name.
            parts = [model.model_card_data.base_model]
        else:
            parts = list(getattr(model, "__dict__", {}).values())
    return own + "".join(_identity(part, depth - 1) for part in parts)
