"""What a team would use instead. Each module has `predict(log)`, for the test rows."""
