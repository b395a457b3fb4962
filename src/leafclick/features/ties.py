"""Rows that share a time: telling equal ones apart, and an order that no file can change."""

import numpy as np

from leafclick.features.keyed import KeyedRows
from leafclick.schema import Array


def mixed(*columns: Array) -> Array:
    """One hash of each row of these columns of 64-bit integers, with SplitMix64's finisher."""
    hashed = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        hashed += column.view(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            hashed ^= hashed >> np.uint64(shift)
            hashed *= np.uint64(factor)
    return hashed


def as_bits(numbers: Array) -> Array:
    """Numbers as integers to hash. Seven digits count, so that a trip through text changes none."""
    with np.errstate(over="ignore"):
        single = np.where(np.isnan(numbers), np.nan, numbers + 0.0).astype(np.float32)
    return single.view(np.uint32).astype(np.uint64)


def hashes(rows: KeyedRows) -> Array:
    """A hash of all that the history learns from each row, but for its time."""
    return mixed(*rows.keys.T, rows.contexts, as_bits(rows.labels), as_bits(rows.weights))


def numbered(hashes: Array) -> Array:
    """New hashes, in which the first, second and third of equal ones differ.

    Two lists thus share as many of these as they have rows in common, duplicates included.

    >>> two, three = numbered(np.array([7, 7])), numbered(np.array([7, 8, 7, 7]))
    >>> np.isin(three, two).tolist()
    [True, False, True, False]
    """
    return mixed(hashes, earlier_copies(hashes))


def earlier_copies(hashes: Array) -> Array:
    """For each hash, how many equal ones come before it."""
    order = np.argsort(hashes, kind="stable")
    ordered, copies = hashes[order], np.empty(len(hashes), np.int64)
    copies[order] = np.arange(len(hashes)) - np.searchsorted(ordered, ordered)
    return copies


def in_order(times: Array, hashes: Array) -> Array:
    """The order by time, and within a time by hash. Equal rows are scattered among the others,
    since a long run of clicks and then one of non-clicks would mislead an online learner.

    `times` are sorted. With no hashes, ties stay as they are.
    """
    order, is_tied = np.arange(len(times)), np.zeros(len(times), bool)
    if not len(hashes):
        return order
    is_tied[1:] = times[1:] == times[:-1]
    is_tied[:-1] |= is_tied[1:]
    tied = order[is_tied]
    order[tied] = tied[np.lexsort([numbered(mixed(times[tied], hashes[tied])), times[tied]])]
    return order
