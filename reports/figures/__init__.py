"""Each figure is a function that returns a matplotlib figure."""
