"""Thompson sampling (Chapelle and Li, 2011) from the posterior of the entity effects."""

import numpy as np

from leafclick.features.effects import Effects
from leafclick.features.history import History
from leafclick.features.keyed import KeyedRows
from leafclick.schema import Array, InputError


class ThompsonSampler:
    def __init__(self, history: History, rng: np.random.Generator) -> None:
        effects = [part for part in history.components if isinstance(part, Effects)]
        if not effects:
            raise InputError(
                "--explore samples from the entity effects, and this model has none. Train it "
                "with features.effects: true, or leave the flag out."
            )
        self._history, self._effects, self._rng = history, effects[0], rng

    def deviations(self, rows: KeyedRows) -> Array:
        """How far one draw of every effect moves each row's log-odds.

        Rows that share a key share its draw. So doubt about the user moves all candidates alike,
        and doubt about an item moves that item alone.
        """
        history, keys = self._history, self._effects.keys(rows)
        view = history.viewpoints(rows.contexts, *history.served(rows.times))
        states = history.stores[Effects.name].before(keys, view.ends)
        variances = self._effects.posterior_variances(states, view)
        places = np.searchsorted(np.sort(keys, axis=None), keys)  # the same for equal keys
        draws = self._rng.standard_normal(keys.size)[places]
        return (draws * np.sqrt(variances)).sum(axis=1)
