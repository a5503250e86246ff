"""The interactive page. Bokeh is needed on first use."""
