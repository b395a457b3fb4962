"""The online trainer (He et al., section 4): fixed trees, and a layer and counters kept fresh.

Rows are typed Arrow tables, as in the pipeline's log. While the guard trusts them all and the
coverage stands still, the model depends on their order alone, not on the size of the batches.
"""

import json
from dataclasses import asdict, replace
from typing import Self

import pyarrow as pa
from pydantic import Field

from leafclick.features.featurizer import Featurizer
from leafclick.model.predictor import Predictor
from leafclick.schema import LABEL, TIME, Array, Frozen, InputError, Schema
from leafclick.stream.counters import Counters
from leafclick.stream.guard import Alert, Decision, Guard
from leafclick.stream.joiner import Counts
from leafclick.stream.layer import RATES, Inputs, Method, OnlineLayer
from leafclick.stream.metrics import Coverage, ProgressiveMetrics
from leafclick.stream.packing import pack_state, pack_table, unpack_state, unpack_table

VERSION = 2
BATCH = 1 << 15  # rows featurized at once


class TrainerConfig(Frozen, frozen=True):
    learner: Method = "sgd"
    rate: float | None = Field(None, gt=0, allow_inf_nan=False)  # None: the learner's default
    coverage_correction: bool = True
    guarded: bool = True

    @property
    def step(self) -> float:
        return self.rate or RATES[self.learner]


class Trainer:
    """Continues a fitted model. A row waits until the guard decides on it, and is then either
    learnt from and counted, or neither."""

    def __init__(
        self, featurizer: Featurizer, predictor: Predictor, settings: TrainerConfig
    ) -> None:
        self.settings, self.background_ctr = settings, featurizer.history.click_rate
        self.guard, self.coverage, self.progressive = Guard(), Coverage(), ProgressiveMetrics()
        self.continues_layer = False  # whether `restore` found this model's own weights
        self._featurizer, self._counters = featurizer, Counters(featurizer)
        self._layer = OnlineLayer(predictor, settings.learner, settings.step, self.background_ctr)
        self._waiting: tuple[pa.Table, Inputs] | None = None

    def observe(self, rows: pa.Table, counts: Counts) -> list[Alert]:
        """Take joined rows, and the joiner's counts so far. Returns the guard's alerts."""
        unmoved = self.coverage.ignoring(counts)
        self.coverage = self.coverage.following(counts) if self.guard.connected else unmoved
        rows, alerts = self._counters.stamped(rows), []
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
        return self._counters.trusted(), self._layer.predictor()

    def predict(self, rows: pa.Table) -> Array:
        """What the snapshot would answer, without the cost of making one."""
        featurizer = self._counters.trusted()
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
            rows = pa.concat_tables([self._waiting[0], rows])
            inputs = self._waiting[1].followed_by(inputs)
        self._waiting = rows, inputs
        return decision

    def _admit(self, rows: pa.Table) -> Inputs:
        """Count the rows. While disconnected, see them as the last good model does instead."""
        counters, keyed = self._counters, self._counters.keyed(rows)
        if not self.guard.connected:
            return self._layer.inputs(counters.ahead.as_served(keyed))
        counters.count(keyed)
        cutoffs = keyed.times - counters.ahead.history.lag
        return self._layer.inputs(counters.ahead.transform(keyed, cutoffs))

    def _apply(self, decision: Decision) -> None:
        if self._waiting is None:
            return
        (rows, inputs), decided = self._waiting, decision.trusted + decision.rejected
        if decision.trusted:
            self._learn(rows.slice(0, decision.trusted), inputs.at(slice(decision.trusted)))
        if decision.rejected:
            self.progressive = replace(
                self.progressive, rejected=self.progressive.rejected + decision.rejected
            )
            self._counters.forget_untrusted()
        left = rows.slice(decided), inputs.at(slice(decided, None))
        self._waiting = left if decided < len(rows) else None

    def _learn(self, rows: pa.Table, inputs: Inputs) -> None:
        labels = rows[LABEL].to_numpy()
        p = self._layer.learn(inputs, labels, self._share)
        self.progressive = self.progressive.including(labels, self._share * p)
        self._counters.trust(rows)

    def save(self) -> bytes:
        counters, history = self._counters.save()
        values = {
            "origin": self._layer.origin,
            "counting": json.dumps(_counting(self._featurizer)),
            "counters": counters,
            "coverage": asdict(self.coverage),
            "tally": asdict(self.progressive),
            "steps": self._layer.learner.steps,
        }
        tables = {"layer.arrow": pa.table({"state": self._layer.learner.state.ravel()})}
        if self._waiting:
            tables["waiting.arrow"] = self._waiting[0].combine_chunks()
        parts = {name: pack_table(table) for name, table in tables.items()}
        parts["history.arrow"] = history
        return pack_state(VERSION, values, guard=self.guard.save(), **parts)

    @classmethod
    def restore(
        cls, saved: bytes, featurizer: Featurizer, predictor: Predictor, settings: TrainerConfig
    ) -> Self:
        """Continue exactly, given the model that the saved trainer began with.

        Given newly trained trees, the layer starts from theirs, and all else carries over: the
        counters, the guard, and the rows that wait for it.
        """
        state = unpack_state(saved, VERSION, "The trainer's saved state")
        schema, *settings_then = json.loads(state["counting"])  # version 1 has only the windows
        then: list[object] = [Schema(**schema).model_dump(mode="json"), *settings_then, [], False][
            :4
        ]
        if then != _counting(featurizer):
            raise InputError(
                "This model's columns, entities, lag, half-lives, effects or history windows "
                "differ from those that the trainer has been counting. Start another loop for it "
                "with --name."
            )
        trainer = cls(featurizer, predictor, settings)
        trainer.guard = Guard.restore(state["guard"])
        trainer.coverage, trainer.progressive = (
            Coverage(**state["coverage"]),
            ProgressiveMetrics(**state["tally"]),
        )
        trainer._counters.restore(state["counters"], state)
        trainer.continues_layer = state["origin"] == trainer._layer.origin
        if trainer.continues_layer:
            learner = trainer._layer.learner
            learner.state[:] = unpack_table(state["layer.arrow"])["state"].to_numpy().reshape(-1, 2)
            learner.steps = state["steps"]
        if "waiting.arrow" in state:
            rows = unpack_table(state["waiting.arrow"])
            trainer._waiting = rows, trainer._admit(rows)
        return trainer


def _counting(featurizer: Featurizer) -> list[object]:
    """What must be the same for one model to use another's counters and typed rows."""
    schema, config = featurizer.schema.model_dump(mode="json"), featurizer.history.config
    return [schema, list(config.windows), list(config.half_lives), bool(config.variances)]
