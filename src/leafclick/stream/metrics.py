"""The trainer's running sums: how good its predictions were, and how complete its labels are."""

from dataclasses import astuple, dataclass, replace

from leafclick.evaluation.metrics import entropy, log_losses
from leafclick.schema import Array
from leafclick.stream.joiner import Counts

_COVERAGE_CLICKS = 10_000  # the estimate follows about this many


@dataclass(frozen=True)
class ProgressiveMetrics:
    """Progressive validation: each row was predicted just before it was learnt from."""

    trained: int = 0
    clicks: int = 0
    expected: float = 0.0
    loss: float = 0.0
    rejected: int = 0

    def including(self, labels: Array, p: Array) -> "ProgressiveMetrics":
        return replace(
            self,
            trained=self.trained + len(labels),
            clicks=self.clicks + int(labels.sum()),
            expected=self.expected + float(p.sum()),
            loss=self.loss + float(log_losses(labels, p).sum()),
        )

    def __sub__(self, earlier: "ProgressiveMetrics") -> "ProgressiveMetrics":
        return ProgressiveMetrics(
            *(a - b for a, b in zip(astuple(self), astuple(earlier), strict=True))
        )

    def metrics(self, background_ctr: float) -> dict[str, float]:
        """Those that these rows define."""
        found = {}
        if self.trained:
            found["ne"] = self.loss / self.trained / float(entropy(background_ctr))
        if self.clicks:
            found["calibration"] = self.expected / self.clicks
        return found


@dataclass(frozen=True)
class Coverage:
    """The recent share of clicks that the joiner caught.

    >>> coverage = Coverage().following(Counts(joined_clicks=89, late_clicks=10))
    >>> coverage.share, coverage.ignoring(Counts(joined_clicks=89, late_clicks=500)).share
    (0.9, 0.9)
    """

    joined: float = 1.0
    missed: float = 0.0
    seen_joined: int = 0  # the joiner's totals at the last look
    seen_missed: int = 0

    @property
    def share(self) -> float:
        return self.joined / (self.joined + self.missed)

    def following(self, counts: Counts) -> "Coverage":
        seen = self.ignoring(counts)
        joined = max(self.joined + seen.seen_joined - self.seen_joined, 1)
        missed = max(self.missed + seen.seen_missed - self.seen_missed, 0)
        kept = min(1, _COVERAGE_CLICKS / (joined + missed))
        return replace(seen, joined=kept * joined, missed=kept * missed)

    def ignoring(self, counts: Counts) -> "Coverage":
        """Pass over the clicks since the last look: a stalled stream's backlog arrives late, and
        says nothing about the window."""
        missed = counts.late_clicks + counts.orphan_clicks
        return replace(self, seen_joined=counts.joined_clicks, seen_missed=missed)
