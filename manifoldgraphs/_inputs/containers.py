"""Tell what kind of container the rows came in, and open those of Hugging Face and Arrow."""

import sys
from collections.abc import Sequence
from typing import Any, TypeGuard

from scipy import sparse

from .types import Nodes, Table


def as_native(X: Any) -> Any:
    """An Arrow table or column, if X stands for one, and otherwise X itself.

    A library that has not been imported cannot have made X, so none is imported here.
    """
    arrow = sys.modules.get("pyarrow")
    if arrow is None:
        return X
    if isinstance(X, arrow.RecordBatch):
        return arrow.Table.from_batches([X])
    if isinstance(X, arrow.Array):
        return arrow.chunked_array([X])

    datasets = sys.modules.get("datasets")
    if datasets is None or not hasattr(datasets, "DatasetDict"):  # A user's module may be so named.
        return X
    if isinstance(X, datasets.DatasetDict | datasets.IterableDatasetDict):
        raise TypeError(
            f"A {type(X).__name__} holds the splits {list(X)}. Pass one of them, or join them "
            "with datasets.concatenate_datasets."
        )
    if isinstance(X, datasets.IterableDataset):
        raise TypeError(
            "An IterableDataset is a stream, and all rows are needed at once. Load it without "
            "streaming=True, or pass Dataset.from_list(list(stream.take(10_000)))."
        )
    if isinstance(X, datasets.Dataset):
        table = _table_of(X)
        for position, name in enumerate(table.column_names):
            feature = X.features.get(name)
            if isinstance(feature, datasets.ClassLabel) and X.format["type"] != "custom":
                # Its numbers have no order, and -1 stands for none.
                name_of = dict(enumerate(feature.names))
                names = arrow.array(map(name_of.get, table[name].to_pylist()), arrow.string())
                table = table.set_column(position, name, names.dictionary_encode())
        return table
    # Before datasets 4, a column was a list.
    if hasattr(datasets, "Column") and isinstance(X, datasets.Column):
        if isinstance(X.source, datasets.Dataset) and X.source.format["type"] != "custom":
            return X.source.with_format("arrow", columns=[X.column_name])[:][X.column_name]
        return list(X)
    return X


def _table_of(dataset: Any) -> Any:
    """The rows that a dataset shows. Its own `data` ignores select, shuffle and filter."""
    if dataset.format["type"] == "custom":
        raise TypeError(
            "This Dataset has a transform, which is only run when rows are taken. Apply it with "
            "map, or remove it with with_format(None)."
        )
    shown = None if dataset.format["output_all_columns"] else dataset.format["columns"]
    return dataset.with_format("arrow", columns=shown)[:]


def are_named(nodes: Nodes) -> bool:
    """Whether rows have names of their own, and not just positions."""
    return not isinstance(nodes, range)


def is_frame(X: object) -> TypeGuard[Table]:
    """Whether X is a table whose rows have names, as in pandas."""
    return hasattr(X, "iloc") and hasattr(X, "columns") and not is_dask(X)


def is_dask(X: object) -> bool:
    """Whether X is a Dask collection, without importing Dask."""
    return hasattr(X, "__dask_graph__") and X.__dask_graph__() is not None


class NotAnArrayError(TypeError, ValueError):
    """An object that is neither an array nor a table."""


def check_array_like(value: object, name: str) -> None:
    """Refuse at once an object that is no array, which NumPy might try to unpack for ever."""
    has_protocol = hasattr(value, "__array__") or hasattr(value, "__array_interface__")
    if has_protocol or isinstance(value, Sequence) or sparse.issparse(value):
        return
    kind = type(value).__name__
    remedy = {"AnnData": " Use label_anndata.", "LazyFrame": f" Pass {name}.collect()."}
    raise NotAnArrayError(f"{name} must be an array or a table; got {kind}.{remedy.get(kind, '')}")
