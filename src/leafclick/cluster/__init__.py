"""Dask's one home. It is an optional extra, so it is imported only once a scheduler is named."""
