"""A text's terms: its words, their pairs, its runs of letters and its length, each hashed to one
of `SLOTS` numbers. Saved models hold those, so they must never change.

The kernels take several texts as one array of code points, and where each text starts in it.
"""

import math

import numpy as np

from leafclick.jit import njit
from leafclick.schema import Array

BITS = 20
SLOTS = 1 << BITS
SPACE = 32
SHORTEST_RUN, LONGEST_RUN = 2, 4  # letters; runs need no spaces, and also catch a word's stem
# A text has a term for each 8 characters that it reaches, so like lengths share most of theirs.
LENGTH_STEP, LENGTH_TERMS, LENGTH_VALUE = 8, 20, 0.2
# A hash starts from one of these, so that no two kinds of term are taken for each other.
WORD, PAIR, RUN, LENGTH = (np.uint64(kind << 32) for kind in (1, 2, 3, 4))


@njit(cache=True, nogil=True)
def term_matrix(characters: Array, starts: Array) -> tuple[Array, Array, Array]:
    """The values, columns and row starts of a sparse matrix, with an entry for each occurrence."""
    room = _most_terms(len(characters), len(starts) - 1)
    values, slots = np.empty(room, np.float32), np.empty(room, np.int32)
    rows = np.zeros(len(starts), np.int32)
    for row in range(len(starts) - 1):
        text, at = characters[starts[row] : starts[row + 1]], rows[row]
        rows[row + 1] = at + _write_terms(text, slots[at:], values[at:])
    return values[: rows[-1]], slots[: rows[-1]], rows


@njit(cache=True, nogil=True)
def weighted_sums(characters: Array, starts: Array, weights: Array) -> Array:
    """That matrix times `weights`, without the memory for it."""
    sums = np.zeros(len(starts) - 1)
    room = _most_terms(np.diff(starts).max() if len(sums) else 0, 1)
    values, slots = np.empty(room, np.float32), np.empty(room, np.int32)
    for row in range(len(sums)):
        for term in range(_write_terms(characters[starts[row] : starts[row + 1]], slots, values)):
            sums[row] += values[term] * weights[slots[term]]
    return sums


@njit(cache=True, nogil=True)
def _most_terms(characters: int, texts: int) -> int:
    """Words and pairs together, and each size of run, have about a term for each character."""
    per_character = 1 + LONGEST_RUN - SHORTEST_RUN + 1
    return per_character * (characters + 2 * texts) + LENGTH_TERMS * texts


@njit(cache=True, nogil=True, _nrt=False)
def _write_terms(text: Array, slots: Array, values: Array) -> int:
    """Returns their number. Each kind of term has the same weight in a long text as in a short."""
    words = 1
    for character in text:
        words += character == SPACE
    word_value, pair_value = 1 / math.sqrt(words), 1 / math.sqrt(words + 1)
    count, word, previous = 0, WORD, WORD  # the text's two ends are paired with an empty word
    for at in range(len(text) + 1):
        if _padded(text, at) != SPACE:
            word = _mixed(word, text[at])
            continue
        slots[count], values[count] = _slot(word), word_value
        slots[count + 1], values[count + 1] = _slot(_pair(previous, word)), pair_value
        count, word, previous = count + 2, WORD, word
    slots[count], values[count] = _slot(_pair(previous, WORD)), pair_value
    count += 1

    first_run = count
    for start in range(-1, len(text)):
        run = RUN
        for at in range(start, min(start + LONGEST_RUN, len(text) + 1)):
            run = _mixed(run, _padded(text, at))
            if at - start + 1 >= SHORTEST_RUN:
                slots[count] = _slot(run)
                count += 1
    for term in range(first_run, count):
        values[term] = 1 / math.sqrt(count - first_run)

    for step in range(min(len(text) // LENGTH_STEP, LENGTH_TERMS)):
        slots[count], values[count] = _slot(_mixed(LENGTH, step)), LENGTH_VALUE
        count += 1
    return count


@njit(cache=True, nogil=True, _nrt=False, forceinline=True)
def _padded(text: Array, at: int) -> np.uint32:
    """The character there, with a space beyond each end."""
    return text[at] if 0 <= at < len(text) else np.uint32(SPACE)


@njit(cache=True, nogil=True, forceinline=True)
def _mixed(hashed: np.uint64, value: int | np.integer) -> np.uint64:
    hashed = (hashed ^ np.uint64(value)) * np.uint64(0x9E3779B97F4A7C15)
    return hashed ^ (hashed >> np.uint64(29))


@njit(cache=True, nogil=True, forceinline=True)
def _pair(first: np.uint64, second: np.uint64) -> np.uint64:
    return _mixed(_mixed(PAIR, first), second)


@njit(cache=True, nogil=True, forceinline=True)
def _slot(hashed: np.uint64) -> np.uint64:
    return _mixed(hashed, 0) >> np.uint64(64 - BITS)
