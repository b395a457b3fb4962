"""What `leafclick serve` tells each of its workers."""

from dataclasses import dataclass, field
from pathlib import Path

TOKEN_VARIABLE = "LEAFCLICK_TOKEN"


@dataclass(frozen=True)
class Settings:
    folder: Path  # a model or a deployment
    log: bool  # whether to write impressions and clicks into the deployment
    redis: str | None = field(repr=False)  # where to send them instead. It may hold a password
    name: str  # of the live loop
    explore: float
    token: bytes = field(repr=False)  # empty if clients need none
