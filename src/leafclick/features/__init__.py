"""From a typed log to a matrix of features, each contextual or historical."""
