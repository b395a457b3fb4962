"""One file per kind of experiment. Each has a `Plan`, whose `run` returns the findings."""
