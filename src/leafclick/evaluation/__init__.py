"""Metrics, and paired bootstrap intervals for them."""
