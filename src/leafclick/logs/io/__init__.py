"""Files to batches of raw rows, and raw values to typed ones."""
