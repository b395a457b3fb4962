"""Boosted trees: growing them, and finding the leaf a row lands in."""
