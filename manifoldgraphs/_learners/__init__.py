"""From a fitted graph and labels to a prediction."""
