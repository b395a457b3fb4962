"""Checkpoints: the commits that make every event count exactly once."""

import uuid
from collections.abc import Iterable
from typing import Any

from leafclick.schema import InputError
from leafclick.stream.live.broker import Broker, Command, StateLost


class Checkpoint:
    """A process's saved state, written in one transaction with the commands it accounts for.

    Making one takes the role over: no commit by an earlier holder can land afterwards. So a
    process that loses its connection, and cannot know whether its last commit landed, makes a new
    checkpoint and continues from `saved`.
    """

    def __init__(self, broker: Broker, *role: object) -> None:
        self._broker, self._holder = broker, uuid.uuid4().hex.encode()
        self._state_key, self._holder_key = broker.key("state", *role), broker.key("holder", *role)
        self._server = broker.check_server()
        broker.send([("SET", self._holder_key, self._holder)])
        self.saved: bytes | None = self.peek(broker, *role)

    @staticmethod
    def peek(broker: Broker, *role: object) -> Any:
        """The saved state, or None, without taking the role over."""
        return broker.client.get(broker.key("state", *role))

    @staticmethod
    def is_held(broker: Broker, *role: object) -> bool:
        """Whether any process has taken the role yet."""
        return bool(broker.client.exists(broker.key("holder", *role)))

    def commit(self, state: bytes, commands: Iterable[Command] = (), drains: bool = True) -> None:
        """Save `state` and run `commands`. `drains` is as in `Broker.send`."""
        self._check_server()
        commands = [*commands, ("SET", self._state_key, state)]
        while not self._broker.send(commands, (self._holder_key, self._holder), drains):
            self.confirm()

    def confirm(self) -> None:
        """Stop with a message if another process has taken the role over."""
        holder = self._broker.client.get(self._holder_key)
        if holder == self._holder:
            return
        self._check_server()
        if holder is None:
            raise StateLost("has lost its data")
        raise InputError(
            f"Another process has taken over {self._state_key} at {self._broker.where} and "
            "continues from there. This one stops; nothing is lost or repeated."
        )

    def _check_server(self) -> None:
        """The client reconnects unasked, and a new server may lack the last commits."""
        if self._broker.check_server() != self._server:
            raise StateLost("has restarted or failed over")
