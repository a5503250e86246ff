"""Still pictures, and the explorer.

Both take positions from `layout`, which leaves a graph without coordinates to `edge_layout`, and
take their colours from `colors`. The pictures of `draw` and `local_geometry` are `layers` on a
`canvas`. The `explorer` is the page in ``static/``, filled with the lists of `page_contents` and
`page_predictions`.
"""
