"""The components that a history can have, by name, in the order of their features."""

from leafclick.features.component import Component
from leafclick.features.counters import Counters
from leafclick.features.effects import Effects
from leafclick.features.list_counters import ListCounters
from leafclick.features.totals import Totals

COMPONENTS: dict[str, type[Component]] = {
    kind.name: kind for kind in (Totals, Counters, ListCounters, Effects)
}
