"""Input checks, label encoding and the running of blocks of work."""
