"""Which rows to look at: to label, to check, or because they are like others."""
