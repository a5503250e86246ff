"""A classifier's results as lazy Dask collections. Dask is imported on first use."""

from dataclasses import fields
from typing import Any

import numpy as np

from .._graph.dask_store import task
from .._graph.stores import identity
from .._learners.default.reduced import Answers
from .._learners.default.sampled import SampledPrediction
from .._learners.prediction import Prediction

_INDEX = "row"  # Parquet needs a name for it.


def lazy_results(model: Any) -> tuple[Any, Any]:
    """The model's frame and probabilities, from the same tasks if its rows are on workers."""
    try:
        import dask
        import dask.array as da
        import dask.dataframe as dd
    except ImportError as error:
        raise ImportError('to_dask needs the dask extra: pip install ".[dask]".') from error

    prediction: Prediction = model._prediction
    if not isinstance(prediction, SampledPrediction):
        whole = model.to_frame()
        if whole.index.nlevels > 1:
            raise ValueError("Dask has no MultiIndex. Use to_frame, or fit on X.reset_index().")
        # Dask would turn classes into text, and sorting would part the order from the array's.
        with dask.config.set({"dataframe.convert-string": False}):
            frame = dd.from_pandas(whole.rename_axis(_INDEX), npartitions=1, sort=False)
        return frame, da.from_array(prediction.values, chunks=-1)

    X: Any = prediction.graph.rows
    classes, starts = prediction.labels.classes, np.cumsum([0, *X.chunks[0]]).tolist()
    frames, arrays = [], []
    for start, size, chunk in zip(starts, X.chunks[0], prediction.chunks(identity), strict=False):
        if size:
            frames.append((start, task("frame", _frame, classes, start)(chunk)))
            values = task("probabilities", _joined, "values")(chunk)
            arrays.append(da.from_delayed(values, (size, len(classes)), np.float64))
    flag = np.ones(1, bool)
    meta = _frame(classes, 0, [Answers(np.ones((1, 1)), np.ones(1), flag, flag)]).iloc[:0]
    firsts, parts = zip(*frames, strict=True)
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_delayed(parts, meta, divisions=(*firsts, len(X) - 1))
    return frame, da.concatenate(arrays)


def _joined(name: str, blocks: list[Answers]) -> np.ndarray:
    return np.concatenate([getattr(block, name) for block in blocks])


def _frame(classes: np.ndarray, start: int, blocks: list[Answers]) -> Any:
    """The rows of ``to_frame`` from `start` on."""
    import pandas as pd

    columns = {field.name: _joined(field.name, blocks) for field in fields(Answers)}
    values = columns.pop("values")
    chosen = {"prediction": classes[values.argmax(axis=1)], "confidence": values.max(axis=1)}
    return pd.DataFrame(chosen | columns, pd.RangeIndex(start, start + len(values), name=_INDEX))
