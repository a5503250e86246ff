"""One reader for each old format of pickles. It lifts out the record, and runs no old algorithm."""

from .._utils.stored import READERS
from . import format_0, format_1, format_2

READERS.update({0: format_0.read, 1: format_1.read, 2: format_2.read})
format_0.provide_old_modules()
