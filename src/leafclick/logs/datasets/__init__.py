"""The declaration of a dataset, and its files as one typed log."""
