"""Checking a saved model on labelled rows that came after it."""
