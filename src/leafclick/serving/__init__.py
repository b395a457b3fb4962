"""The ranker: a model behind HTTP, and the events that it feeds back to that model."""
