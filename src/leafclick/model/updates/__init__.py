"""Updating a model with rows that come late, twice, revised, misdated or with broken labels."""
