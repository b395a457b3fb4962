"""The routes. The server and its OpenAPI document are both made from this table."""

from typing import NamedTuple

from leafclick.serving import bodies


class Route(NamedTuple):
    path: str
    summary: str
    takes: type[bodies.Body] | None = None
    returns: type[bodies.Body] | None = None  # None for text
    is_public: bool = False  # whether it needs no token

    @property
    def method(self) -> str:
        return "POST" if self.takes else "GET"


SCORE = Route("/score", "A click probability for each row.", bodies.ScoreRequest, bodies.Scores)
RANK = Route("/rank", "The slate to show, from candidates.", bodies.RankRequest, bodies.Ranking)
CLICK = Route("/click", "Report a click on a slate.", bodies.ClickRequest, bodies.ClickReceipt)
READY = Route("/ready", "200 once it scores at full speed.", None, bodies.Readiness, is_public=True)
METRICS = Route("/metrics", "Prometheus metrics, over all the workers.")
ROUTES = (SCORE, RANK, CLICK, READY, METRICS)
