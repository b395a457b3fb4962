"""Models of traffic whose true click probabilities are known."""
