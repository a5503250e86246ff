"""Cut a large sparse matrix into strips of rows that multiply within the cache."""

from math import ceil

from scipy import sparse

from .._utils.blocks import row_blocks

_STRIP_ROWS = 2**13  # Their part of a product fits the cache.


def strip_blocks(n_rows: int) -> list[slice]:
    """The rows of each strip."""
    # Turning a strip costs a pass over all the columns, so strips grow with the matrix.
    most = max(_STRIP_ROWS, int(20 * n_rows**0.5))
    count = 1 if 2 * n_rows <= most else 2 * ceil(n_rows / (2 * most))  # Threads share them evenly.
    return row_blocks(n_rows, 1, ceil(n_rows / count))


def by_column(rows: sparse.csr_array) -> sparse.coo_array:
    """A strip with its entries in the order of their columns.

    A product then reads its dense operand once, front to back, and writes within the cache. Row by
    row it would jump about that operand, which takes twice as long at a million nodes.
    """
    return rows.tocsc().tocoo(copy=False)
