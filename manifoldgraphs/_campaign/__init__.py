"""A labelling job from start to end: its rows, its record, its audits and its progress."""
