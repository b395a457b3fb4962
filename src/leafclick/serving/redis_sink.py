"""Events as the live loop's messages: one for each item shown, and one for each click."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import chain

import pyarrow as pa

from leafclick.serving.cells import Cells
from leafclick.serving.events import ClickEvent, Event, decode
from leafclick.serving.request_id import impression_id
from leafclick.stream.live.broker import Broker
from leafclick.stream.live.messages import shard_of

_RESERVED = ("request_id", "time", "label")  # the fields that the joiner reads or writes


class RedisSink:
    """A batch whose reply is lost is sent again, and the joiner drops the repeats."""

    def __init__(self, address: str, name: str = "leafclick") -> None:
        self._broker, self._shards = Broker(address, name), 1

    def write(self, lines: Sequence[bytes]) -> None:
        broker = self._broker
        # The joiners settle the number of shards, unless the server's first event comes sooner.
        self._shards = broker.shards() or broker.shards(propose=self._shards) or 1
        events = filter(None, map(decode, lines))
        messages = [message for event in events for message in _messages(event)]
        shards = shard_of(pa.array([fields["request_id"] for _, fields in messages]), self._shards)
        commands = [
            ("XADD", broker.key(stream, shard), "*", *chain.from_iterable(fields.items()))
            for (stream, fields), shard in zip(messages, shards, strict=True)
        ]
        broker.send(commands, drains=False)

    def close(self) -> None:
        self._broker.client.close()


def _messages(event: Event) -> Iterator[tuple[str, Cells]]:
    """The stream and the fields of each."""
    seconds = f"{Decimal(event.time).scaleb(-6):f}"
    if isinstance(event, ClickEvent):
        clicked = impression_id(event.request_id, event.candidate)
        yield "clicks", {"request_id": clicked, "time": seconds}
        return
    for item in event.items:
        shown = impression_id(event.request_id, item.candidate)
        cells = (event.context | item.cells).items()
        fields = {name: text for name, text in cells if text and name not in _RESERVED}
        yield "impressions", {"request_id": shown, "time": seconds, **fields}
