"""Guesses about a log that has no dataset file yet, made from a sample of its rows."""
