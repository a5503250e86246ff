"""What every learner shares: the prediction, new rows, held-out labels and novelty."""
