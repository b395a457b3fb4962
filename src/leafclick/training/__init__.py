"""Fitting and tuning: the one place that assembles a model."""
