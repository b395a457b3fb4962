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


ROUTES = (
    Route("/score", "A click probability for each row.", bodies.ScoreRequest, bodies.Scores),
    Route("/rank", "The slate to show, from candidates.", bodies.RankRequest, bodies.Ranking),
    Route("/click", "Report a click on a slate.", bodies.ClickRequest, bodies.ClickReceipt),
    Route("/ready", "200 once it scores at full speed.", returns=bodies.Readiness, is_public=True),
    Route("/metrics", "Prometheus metrics, over all the workers."),
)
