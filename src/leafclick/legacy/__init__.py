"""What exists only to open, or to reproduce, the work of earlier releases: a module for each topic.

A module here belongs to the layer of the package that calls it, and imports nothing above that.
"""
