"""Merging the rows of an update into those that a model keeps.

Each row that arrives is one of three things. It is a *repeat* if the same version of it has come
before; a *revision* if another version with its `row_id` has; and otherwise *new*.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leafclick.features import ties
from leafclick.features.keys import MISSING
from leafclick.logs.datasets.arrivals import EXPORT, with_column
from leafclick.model.updates import identity
from leafclick.model.updates.recent import CURRENT, REPLACED, STATUS, UNCONFIRMED, with_status
from leafclick.model.updates.tally import Fate, Tally
from leafclick.schema import ROW_ID, SLATE, TIME, Array

KEPT = -1  # in place of an export's number, for a row that the model had already


class Merged(NamedTuple):
    untouched: pa.Table  # the earlier kept rows, which the arrivals cannot affect
    rows: pa.Table  # the other kept rows and the arrivals, in time order, without the repeats
    exports: Array  # for each of `rows`: the export that brought it, if it is new or a revision
    changed: Array  # the times at which rows were added, replaced or moved

    @property
    def all_rows(self) -> pa.Table:
        table = pa.concat_tables([self.untouched, self.rows])
        return table.combine_chunks() if table[TIME].num_chunks > 64 else table


def merge(
    kept: pa.Table | None,
    arriving: pa.Table,
    latest: int,
    tally: Tally,
    joined: Collection[str],
    served: bool = False,
) -> Merged:
    """`latest` is the time up to which the kept rows are learnt. `tally` counts what arrives.

    The `joined` features may be from side tables, whose values do not tell rows apart.
    Rows that were `served` here come once, so one that equals a kept row is another impression.
    """
    arriving = identity.name_slates(arriving, arriving[EXPORT].to_numpy(), joined)
    arriving = arriving.take(np.argsort(arriving[EXPORT].to_numpy(), kind="stable"))
    arriving_exports = arriving[EXPORT].to_numpy()
    arriving = with_status(arriving.drop_columns(EXPORT), CURRENT)
    # Rows that an earlier version kept may lack a column, which is then null.
    kept = pa.concat_tables([arriving[:0], kept or arriving[:0]], promote_options="default")
    kept = kept.select(arriving.column_names)
    start = _first_affected(kept, arriving)

    # The pool has its rows in the order in which they came, so a later version is further down.
    pool = pa.concat_tables([kept[start:], arriving])
    exports = np.append(np.full(len(kept) - start, KEPT), arriving_exports)
    times_as_sent, pool = pool[TIME].to_numpy(), identity.join_slates(pool)
    times, status = pool[TIME].to_numpy(), pool[STATUS].to_numpy().copy()
    ids, slates = identity.id_hashes(pool), identity.slate_hashes(pool)
    impressions = identity.impression_hashes(pool, joined)
    values = identity.with_own_values(identity.with_outcomes(impressions, pool), pool)

    originals = _originals(values, ids, np.zeros_like(exports) if served else exports)
    is_repeat = originals != np.arange(len(pool))
    repeated = originals[is_repeat]
    status[repeated[status[repeated] == UNCONFIRMED]] = CURRENT
    is_live = ~is_repeat & (status != REPLACED)
    is_replaced = is_live & ~_is_last_version(ids, is_live)
    is_fresh = is_live & ~is_replaced & (exports != KEPT)
    is_revision = is_fresh & np.isin(ids, ids[is_replaced])

    # A page that is sent again with one more click repeats its other items, and rightly so.
    is_objection = is_repeat & ~np.isin(slates, slates[is_revision])
    was_kept, is_same_export = exports[originals] == KEPT, exports[originals] == exports
    had_no_id = (ids == MISSING) & (exports == KEPT) & (not served)
    kinds: dict[Fate, Array] = {
        "revised": is_revision,
        "seen": is_objection & was_kept & (times <= latest),
        "twice": is_objection & ~was_kept & ~is_same_export,
        "same id": is_repeat & is_same_export,
        "lookalike": (
            is_fresh
            & np.isin(impressions, impressions[had_no_id])
            & ~np.isin(values, values[had_no_id])
        ),
    }
    for kind, rows in kinds.items():
        tally.add(kind, times[rows], exports[rows])

    stays = np.flatnonzero(~is_repeat & ~(is_replaced & (status == UNCONFIRMED)))
    status[is_replaced] = REPLACED
    order = stays[np.lexsort([_first_occurrences(slates)[stays], times[stays]])]
    return Merged(
        untouched=kept[:start],
        rows=with_column(pool, STATUS, pa.array(status)).take(order),
        exports=np.where(is_fresh, exports, KEPT)[order],
        changed=times[is_fresh | ((exports == KEPT) & (is_replaced | (times != times_as_sent)))],
    )


def _first_affected(kept: pa.Table, arriving: pa.Table) -> int:
    """The first kept row that an arrival could repeat, revise, precede or share a slate with."""
    earliest = pc.min(arriving[TIME]).as_py()
    if ROW_ID in kept.column_names:
        has_same_id = pc.is_in(kept[ROW_ID], arriving[ROW_ID].drop_null().combine_chunks())
        earliest = kept[TIME].filter(has_same_id).to_numpy().min(initial=earliest)
    if SLATE in kept.column_names:
        earliest -= identity.LONGEST_SLATE
    return int(np.searchsorted(kept[TIME].to_numpy(), earliest))


def _originals(values: Array, ids: Array, exports: Array) -> Array:
    """For each row, the first row that is the same version of the same impression.

    With no id, only the values can tell. Equal rows of one export are then separate impressions,
    so the third of them repeats only the third of another export.
    """
    copies = np.where(ids == MISSING, ties.earlier_copies(ties.mixed(values, ids, exports)), 0)
    return _first_occurrences(ties.mixed(values, ids, copies))


def _is_last_version(ids: Array, among: Array) -> Array:
    """Which rows have no id, or are the last of those `among` to have theirs."""
    rows, is_last = np.flatnonzero(among)[::-1], ids == MISSING
    is_last[rows[np.unique(ids[rows], return_index=True)[1]]] = True
    return is_last


def _first_occurrences(values: Array) -> Array:
    """
    >>> _first_occurrences(np.array([8, 5, 8, 5, 3])).tolist()
    [0, 1, 0, 1, 4]
    """
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    return first[inverse]
