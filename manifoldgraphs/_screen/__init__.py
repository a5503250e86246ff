"""The labelling screen: one session and one script, under a notebook or a server."""
