"""Linear models on rows of small integer codes, with no one-hot matrix."""
