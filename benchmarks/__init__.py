"""leafclick beside its peers, in the same run. `make bench` runs all of it."""
