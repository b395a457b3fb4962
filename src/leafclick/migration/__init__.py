"""Upgrading a project's files, by a three-way merge that keeps its owner's edits.

`format_N/` holds the files as `leafclick init` wrote them in that format. Their names end in
`.base` so that DVC does not take one for a pipeline.
"""
