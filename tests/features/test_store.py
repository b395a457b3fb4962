"""The store and its packed form, against a list of every state that was ever added."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leafclick.features import packed, store
from leafclick.features.packed import PackedTable, pack
from leafclick.features.states import KEEP_ALL, NO_TIME, Limits, joined
from leafclick.features.store import StateStore, Tier

ODD_VALUES = [0.0, -0.0, np.nan, np.inf, -np.inf, 1e-310, 0.1]
LOOK_BACK = np.array([0.0, 9, 2, 9])


def packed_copy(stored, limits=KEEP_ALL):
    words = np.concatenate(list(pack(stored.parts(limits), stored.width)))
    return StateStore(stored.width, (Tier(PackedTable(np.frombuffer(words.tobytes(), np.uint64))),))


def some_keys(rng):
    """Hashes, hashes with few bits, or keys that are as close and as far apart as can be."""
    hashes = rng.integers(1, 2**64, 30, np.uint64)
    odd = np.array([1, 2, 3, 2**63, 2**64 - 2, 2**64 - 1], np.uint64)
    return [hashes, hashes >> np.uint64(16) << np.uint64(16), odd, hashes[:1]][rng.integers(4)]


@settings(max_examples=60)
@given(seed=st.integers(0, 10**6), piece=st.sampled_from([1, 9, 1000]))
def test_any_mix_of_adding_rewinding_and_packing_keeps_every_bit(seed, piece):
    rng, stored, added, now = np.random.default_rng(seed), StateStore(3), [], 0
    keys = some_keys(rng)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(packed, "PIECE", piece)
        patch.setattr(store, "PART", 11)
        for _ in range(10):
            limits = Limits(horizon=now - 30.0, expiry=-np.inf)
            if rng.random() < 0.25:
                stored = packed_copy(stored, limits)
            if rng.random() < 0.25:
                until = now - rng.integers(0, 5)
                stored, added = stored.rewound(float(until)), [a for a in added if a[1] < until]
            times = now + np.sort(rng.integers(0, 8, rng.choice([1, 5, 60])))
            own = rng.choice(keys, (len(times), 1))
            draft, now = stored.draft(own), times[-1]
            for key, time, target in zip(own[:, 0], times, draft.targets[:, 0], strict=True):
                state = time, rng.choice([*ODD_VALUES, time]), rng.random()
                draft.table.states[target] = state
                added.append((key, *state))
            stored = stored.including(draft, limits)
        asked = np.sort(rng.choice(np.r_[keys, keys + np.uint64(1)], (80, 2)), axis=0)
        ends = now + 1.0 - rng.choice([0, 0, 0, 3, 20], 80)
        expected = np.empty((80, 2, len(LOOK_BACK), 3))
        for row, field, back in np.ndindex(expected.shape[:3]):
            moment, key = ends[row] - LOOK_BACK[back], asked[row, field]
            earlier = [state for k, *state in added if k == key and state[0] < moment]
            expected[row, field, back] = earlier[-1] if earlier else (NO_TIME, 0, 0)
        for form in (stored, packed_copy(stored)):
            assert form.before(asked, ends, LOOK_BACK).tobytes() == expected.tobytes()


def test_an_empty_store_packs_and_answers_with_blanks():
    empty = packed_copy(packed_copy(StateStore(2)))
    assert joined(list(empty.parts(KEEP_ALL))).size == 0
    assert empty.before(np.ones((1, 1), np.uint64), np.ones(1)).ravel().tolist() == [NO_TIME, 0]
