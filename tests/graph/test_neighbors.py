import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from manifoldgraphs._graph.neighbors import pop_smallest, smallest

VALUES = st.one_of(st.integers(-3, 3).map(float), st.floats(allow_nan=False, width=32))


@settings(derandomize=True, deadline=None)
@given(st.data(), st.sampled_from([np.float32, np.float64]), st.integers(1, 5), st.integers(1, 90))
def test_smallest_equals_a_full_sort(data, dtype, n_rows, n_columns):
    values = data.draw(arrays(dtype, (n_rows, n_columns), elements=VALUES))
    count = data.draw(st.integers(1, n_columns))
    columns = smallest(values, count)
    np.testing.assert_array_equal(
        np.take_along_axis(values, columns, axis=1), np.sort(values, axis=1)[:, :count]
    )
    assert all(len(set(row)) == count for row in columns)


@settings(derandomize=True, deadline=None)
@given(st.data(), st.sampled_from([np.float32, np.float64]), st.integers(1, 5), st.integers(1, 30))
def test_pop_smallest_equals_a_full_sort(data, dtype, n_rows, n_columns):
    values = data.draw(arrays(dtype, (n_rows, n_columns), elements=VALUES.filter(np.isfinite)))
    count = data.draw(st.integers(1, n_columns))
    columns, popped = pop_smallest(values.copy(), count)
    np.testing.assert_array_equal(popped, np.sort(values, axis=1)[:, :count])
    np.testing.assert_array_equal(popped, np.take_along_axis(values, columns, axis=1))
    assert all(len(set(row)) == count for row in columns)


def test_smallest_tells_apart_what_float32_cannot():
    values = 1 + np.arange(50.0)[None, ::-1] * 1e-14
    assert smallest(values, 3).tolist() == [[49, 48, 47]]
