"""The fast path, which types a small request value by value, as each Arrow call takes microseconds.

It reads only what it is sure of. Any other request, a wrong one included, is left to the general
path of `datasets/rows.py`. A differential test holds the two paths equal.
"""
