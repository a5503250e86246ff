"""One reader for each old format of pickles. It lifts out the record, and runs no old algorithm."""
