"""A classifier's results as lazy Dask collections. Dask is imported on first use."""

from collections.abc import Callable
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from .._graph.dask_store import map_chunks, task
from .._inputs.containers import is_dask
from .._inputs.labels import Labels
from .._inputs.types import Matrix
from .._learners.default.sampled import SampledPrediction, SampleModel
from .._learners.prediction import Prediction

if TYPE_CHECKING:
    import dask.array as da
    import dask.dataframe as dd
    import pandas as pd

_INDEX = "row"  # Parquet needs a name for it.


def lazy_results(
    prediction: Prediction, to_frame: Callable[[], "pd.DataFrame"]
) -> tuple["dd.DataFrame", "da.Array"]:
    """A model's frame and probabilities, from the same tasks if its rows are on workers."""
    try:
        import dask
        import dask.array as da
        import dask.dataframe as dd
    except ImportError as error:
        raise ImportError('to_dask needs the dask extra: pip install ".[dask]".') from error

    with dask.config.set({"dataframe.convert-string": False}):  # It would turn classes into text.
        is_lazy = is_dask(prediction.graph.rows) and isinstance(prediction.labels, Labels)
        if isinstance(prediction, SampledPrediction) and is_lazy:
            return _from_workers(prediction.model, cast("da.Array", prediction.graph.rows))
        whole = to_frame()
        if whole.index.nlevels > 1:
            raise ValueError("Dask has no MultiIndex. Use to_frame, or fit on X.reset_index().")
        # Sorting would part the frame's order from the array's.
        frame = dd.from_pandas(whole.rename_axis(_INDEX), npartitions=1, sort=False)
    return frame, da.from_array(prediction.values, chunks=-1)


def _from_workers(model: SampleModel, X: "da.Array") -> tuple["dd.DataFrame", "da.Array"]:
    import dask.array as da
    import dask.dataframe as dd

    sizes = [size for size in X.chunks[0] if size]
    n_classes = len(model.sample.labels.classes)
    frames = []
    arrays = []
    for size, blocks in zip(sizes, map_chunks(_answer_block, model, X, "Labelling"), strict=True):
        frames.append(task("frame", _joined_frame)(blocks))
        values = task("probabilities", _joined_values)(blocks)
        arrays.append(da.from_delayed(values, (size, n_classes), np.float64))

    example = _answer_block(model, model.sample.graph.features[:1], model.positions[:1]).frame
    divisions = (*accumulate(sizes[:-1], initial=0), len(X) - 1)
    return dd.from_delayed(frames, example.iloc[:0], divisions=divisions), da.concatenate(arrays)


class _Block(NamedTuple):
    """Some rows of ``to_frame``, and of the probabilities."""

    frame: "pd.DataFrame"
    values: np.ndarray


def _answer_block(model: SampleModel, rows: Matrix, positions: np.ndarray) -> _Block:
    import pandas as pd

    found = model.answer(rows, positions)
    labels = model.sample.labels
    columns = {
        "prediction": labels.classes[found.values.argmax(axis=1)],
        "confidence": found.values.max(axis=1),
        "novelty": found.novelty,
        "reached": found.reached,
        "labeled": np.isin(positions, model.positions[labels.labeled]),
        **model.columns(found.nearest),
    }
    return _Block(pd.DataFrame(columns, pd.Index(positions, name=_INDEX)), found.values)


def _joined_frame(blocks: list[_Block]) -> "pd.DataFrame":
    import pandas as pd

    return pd.concat([block.frame for block in blocks])


def _joined_values(blocks: list[_Block]) -> np.ndarray:
    return np.concatenate([block.values for block in blocks])
