"""Boosted trees as features for a linear model (He et al., 2014)."""
