"""Counting the rows whose key a side table lacks, and warning when they are many."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence

from leafclick.logs.datasets.dataset import Dataset, SideTable

MANY = 0.2  # of the rows
FEWEST_ROWS, FEWEST_MISSING = 10, 5  # to make anything of. Smaller requests are judged together.


class MissingKeys:
    """Threads may share one, at the risk of a count that is slightly low."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._untaken = {side.name: 0 for side in dataset.side_tables}
        self._rows = 0  # since the last judgement, as are the two below
        self._missing: Counter[SideTable] = Counter()
        self._users: set[str | bytes] = set()  # some of those who are missing

    def add(self, rows: int, missing: Mapping[SideTable, Sequence[str | bytes]]) -> None:
        """`missing` has the key of each of these rows that a table lacks."""
        self._rows += rows
        for side, keys in missing.items():
            if keys:
                self._untaken[side.name] += len(keys)
                self._missing[side] += len(keys)
                if side.key == self._dataset.user and len(self._users) < 2:
                    self._users.update(keys)

    def warn(self) -> None:
        """The share is rounded, so that a server's warnings repeat and are shown once."""
        if self._rows < FEWEST_ROWS:
            return
        rows, self._rows = self._rows, 0
        if not self._missing:
            return
        missing, users = dict(self._missing), self._users
        self._missing, self._users = Counter(), set()
        for side, count in missing.items():
            is_one_new_user = side.key == self._dataset.user and len(users) == 1
            if count >= max(MANY * rows, FEWEST_MISSING) and not is_one_new_user:
                warnings.warn(
                    f"About {round(count / max(rows, count), 1):.0%} of the rows have a value of "
                    f"{side.key!r} that is not in the side table {side.name}, so its columns are "
                    "missing for them. Add those keys with --side, or with `update_side_table`.",
                    stacklevel=2,
                )

    def take(self) -> dict[str, int]:
        """For each table by name, the rows since the last call whose key it lacked."""
        counts, self._untaken = self._untaken, dict.fromkeys(self._untaken, 0)
        return counts
