"""Pickles as another release would have written them."""

import pickle
from unittest.mock import patch


def pickled_by_other_code(value, dumps=pickle.dumps):
    """A pickle whose cache this code drops."""
    with patch("manifoldgraphs._utils.stored.SOURCE_HASH", "another release"):
        return dumps(value)
