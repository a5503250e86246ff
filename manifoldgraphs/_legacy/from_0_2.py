"""From the states of 0.2.0, which have version 1."""

from .._base.stored import renamed
from .._ensemble.multi_output import MultiOutputPrediction
from .._inputs.multi_output import MultiOutput
from .._search.inverted_file import InvertedFile

renamed(1, Several=MultiOutput, SeveralPrediction=MultiOutputPrediction, Cells=InvertedFile)
