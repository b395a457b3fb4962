"""The online trainer (He et al., section 4): fixed trees, and a layer and counters kept fresh.

Rows are typed Arrow tables, as in the pipeline's log. While the guard trusts them all and the
coverage stands still, the model depends on their order alone, not on the size of the batches.
"""

from dataclasses import asdict, replace
from typing import Any, NamedTuple, Self

import pyarrow as pa
from pydantic import Field

from leafclick.features.featurizer import Featurizer
from leafclick.legacy import histories
from leafclick.model.predictor import Predictor
from leafclick.schema import LABEL, TIME, Array, Frozen, InputError, Schema
from leafclick.stream.guard import Alert, Decision, Guard
from leafclick.stream.history import COUNTED, GuardedHistory, unpack_history
from leafclick.stream.joiner import Counts
from leafclick.stream.layer import RATES, LayerInputs, Method, OnlineLayer
from leafclick.stream.metrics import Coverage, ProgressiveMetrics
from leafclick.stream.packing import pack_state, pack_table, unpack_state, unpack_table

VERSION = 3
BATCH = 1 << 15  # rows featurized at once


class TrainerConfig(Frozen, frozen=True):
    learner: Method = "sgd"
    rate: float | None = Field(None, gt=0, allow_inf_nan=False)  # None: the learner's default
    coverage_correction: bool = True
    guarded: bool = True

    @property
    def step(self) -> float:
        return self.rate or RATES[self.learner]


class Undecided(NamedTuple):
    """The rows on which the guard has not decided yet."""

    rows: pa.Table
    inputs: LayerInputs


class Trainer:
    """Continues a fitted model. A row waits until the guard decides on it, and is then either
    learnt from and counted, or neither."""

    def __init__(
        self, featurizer: Featurizer, predictor: Predictor, settings: TrainerConfig
    ) -> None:
        self.settings, self.background_ctr = settings, featurizer.history.click_rate
        self.guard, self.coverage, self.progressive = Guard(), Coverage(), ProgressiveMetrics()
        self.continues_layer = False  # whether `restore` found this model's own weights
        self._featurizer, self._history = featurizer, GuardedHistory(featurizer)
        self._layer = OnlineLayer(predictor, settings.learner, settings.step, self.background_ctr)
        self._waiting: Undecided | None = None
        self._learnt: list[pa.Table] | None = None

    def observe(self, rows: pa.Table, counts: Counts) -> list[Alert]:
        """Take joined rows, and the joiner's counts so far. Returns the guard's alerts."""
        # Clicks that are late because the stream is broken say nothing of the join window. So
        # the coverage stands still while the guard is disconnected, and in a batch with an alert.
        unmoved = self.coverage.ignoring(counts)
        self.coverage = self.coverage.following(counts) if self.guard.connected else unmoved
        rows, alerts = self._history.stamped(rows), []
        while len(rows):
            decision = self._examine(rows.slice(0, BATCH))
            self._apply(decision)
            rows = rows.slice(decision.examined)
            if decision.alert:
                self.coverage = unmoved
                alerts.append(decision.alert)
        return alerts

    def finish(self) -> None:
        """Learn from the rows that still wait, at the end of a stream."""
        self._apply(self.guard.finish())

    def accept(self) -> None:
        """Take the click rate that disconnected the trainer as real.

        The model moves to that rate at once. If it got there by learning, the guard would take
        its fast-moving predictions for another fault.
        """
        if not self.guard.connected:
            self._layer.rescale(self.guard.outage_ratio)
            self.guard.accept()

    def snapshot(self) -> tuple[Featurizer, Predictor]:
        """The model as the trusted rows have left it. Later rows do not change it."""
        return self._history.trusted(), self._layer.predictor()

    def keep_learnt(self) -> None:
        """From now on, keep the rows that are learnt until `take_learnt` is called."""
        self._learnt = []

    def take_learnt(self) -> pa.Table | None:
        tables, self._learnt = self._learnt, []
        return pa.concat_tables(tables).drop_columns(COUNTED) if tables else None

    def predict(self, rows: pa.Table) -> Array:
        """What the snapshot would answer, without the cost of making one."""
        featurizer = self._history.trusted()
        return self._layer.predict(self._layer.inputs(featurizer.as_served(featurizer.keyed(rows))))

    @property
    def _share(self) -> float:
        """The share of the clicks that the labels are taken to hold."""
        return self.coverage.share if self.settings.coverage_correction else 1.0

    def _examine(self, rows: pa.Table) -> Decision:
        """Show rows to the guard, up to its first alert, and queue those that it saw."""
        inputs, decision = self._admit(rows), Decision(len(rows), trusted=len(rows))
        if self.settings.guarded:
            expected = self._share * self._layer.predict(inputs)
            decision = self.guard.observe(rows[TIME].to_numpy(), rows[LABEL].to_numpy(), expected)
        rows, inputs = rows.slice(0, decision.examined), inputs.at(slice(decision.examined))
        if self._waiting:
            rows = pa.concat_tables([self._waiting.rows, rows])
            inputs = self._waiting.inputs.followed_by(inputs)
        self._waiting = Undecided(rows, inputs)
        return decision

    def _admit(self, rows: pa.Table) -> LayerInputs:
        """Count the rows. While disconnected, see them as the last good model does instead."""
        keyed = self._history.keyed(rows)
        if not self.guard.connected:
            return self._layer.inputs(self._history.ahead.as_served(keyed))
        self._history.count(keyed)
        featurizer = self._history.ahead
        return self._layer.inputs(featurizer.transform(keyed, keyed.times - featurizer.history.lag))

    def _apply(self, decision: Decision) -> None:
        """Learn from the waiting rows that the guard trusts, and drop those that it rejects."""
        if self._waiting is None:
            return
        rows, inputs = self._waiting
        decided = decision.trusted + decision.rejected
        if decision.trusted:
            self._learn(rows.slice(0, decision.trusted), inputs.at(slice(decision.trusted)))
        if decision.rejected:
            self.progressive = replace(
                self.progressive, rejected=self.progressive.rejected + decision.rejected
            )
            self._history.forget_untrusted()
        left = Undecided(rows.slice(decided), inputs.at(slice(decided, None)))
        self._waiting = left if decided < len(rows) else None

    def _learn(self, rows: pa.Table, inputs: LayerInputs) -> None:
        labels = rows[LABEL].to_numpy()
        p = self._layer.learn(inputs, labels, self._share)
        self.progressive = self.progressive.including(labels, self._share * p)
        self._history.trust(rows)
        if self._learnt is not None:
            self._learnt.append(rows)

    def save(self) -> bytes:
        clock, history = self._history.save()
        values = {
            "origin": self._layer.origin,
            "counting": _counting(self._featurizer),
            "counters": clock,
            "coverage": asdict(self.coverage),
            "tally": asdict(self.progressive),
            "steps": self._layer.learner.steps,
        }
        tables = {"layer.arrow": pa.table({"state": self._layer.learner.state.ravel()})}
        if self._waiting:
            tables["waiting.arrow"] = self._waiting.rows.combine_chunks()
        parts = {name: pack_table(table) for name, table in tables.items()}
        return pack_state(VERSION, values, guard=self.guard.save(), history=history, **parts)

    @classmethod
    def restore(
        cls, saved: bytes, featurizer: Featurizer, predictor: Predictor, settings: TrainerConfig
    ) -> Self:
        """Continue exactly, given the model that the saved trainer began with.

        Given newly trained trees, the layer starts from theirs, and all else carries over: the
        counters, the guard, and the rows that wait for it.
        """
        state = unpack_state(saved, VERSION, "The trainer's saved state")
        is_old = "history" not in state  # of version 1 or 2
        counting = histories.counting(state["counting"]) if is_old else state["counting"]
        if not _counts_alike(counting, featurizer):
            raise InputError(
                "This model's columns, entities, lag, half-lives, effects, features.version or "
                "history windows differ from those that the trainer has been counting. Start "
                "another loop for it with --name."
            )
        trainer = cls(featurizer, predictor, settings)
        trainer.guard = Guard.restore(state["guard"])
        trainer.coverage = Coverage(**state["coverage"])
        trainer.progressive = ProgressiveMetrics(**state["tally"])
        if is_old:
            history = histories.from_checkpoint(featurizer.history, state)
        else:
            history = unpack_history(state["history"], like=featurizer.history)
        trainer._history.restore(state["counters"], history)
        trainer.continues_layer = state["origin"] == trainer._layer.origin
        if trainer.continues_layer:
            learner = trainer._layer.learner
            learner.state[:] = unpack_table(state["layer.arrow"])["state"].to_numpy().reshape(-1, 2)
            learner.steps = state["steps"]
        if "waiting.arrow" in state:
            rows = unpack_table(state["waiting.arrow"])
            trainer._waiting = Undecided(rows, trainer._admit(rows))
        return trainer


def _counting(featurizer: Featurizer) -> dict[str, Any]:
    """What must be the same for one model to use another's history and typed rows."""
    history = featurizer.history
    return {
        "schema": history.schema.model_dump(mode="json"),
        "windows": list(history.config.windows),
        "half_lives": list(history.config.half_lives),
        "components": [component.name for component in history.components],
        "rounded": history.config.rounded,
    }


def _counts_alike(saved: dict[str, Any], featurizer: Featurizer) -> bool:
    """A saved schema lacks the keys that were added since, so it is read before it is compared."""
    schema = Schema(**saved["schema"]).model_dump(mode="json")
    return saved | {"schema": schema} == _counting(featurizer)
