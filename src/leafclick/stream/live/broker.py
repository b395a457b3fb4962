"""The connection to Redis or Valkey: retries, key names, and commits that happen once."""

import json
import logging
import time
import uuid
from collections.abc import Callable, Iterable
from typing import Any, TypeVar
from urllib.parse import urlsplit

from leafclick.schema import InputError
from leafclick.stream.packing import check_version

try:
    import redis
    from redis.backoff import NoBackoff
    from redis.retry import Retry
except ImportError:
    raise InputError(
        "The live loop needs the Redis client. Install it with: pip install 'leafclick[stream]'"
    ) from None

log = logging.getLogger(__name__)
Result = TypeVar("Result")
Command = tuple[Any, ...]
Entry = list[Any]  # as the server sends it: [id, [name, value, name, value, ...]]

VERSION = 1  # of the key names and the messages
POLL = 0.05  # seconds between looks at a stream that has nothing new
_LONGEST_PAUSE = 5.0


class Broker:
    """One loop's keys on one server. All of them begin with `name`."""

    def __init__(self, address: str, name: str = "leafclick") -> None:
        self.name = name
        self.client, self.where = _connect(address)
        self.client.set_response_callback("XRANGE", lambda entries, **_: entries)

    def key(self, *parts: object) -> str:
        return ":".join(map(str, (self.name, *parts)))

    def patiently(self, work: Callable[[], Result]) -> Result:
        """Start `work` again whenever the server goes away, for as long as it takes."""
        while True:
            try:
                return work()
            except (redis.AuthenticationError, redis.ResponseError, redis.InvalidResponse) as error:
                raise self._refusal(error) from None
            except (redis.ConnectionError, redis.TimeoutError, redis.WatchError) as error:
                self._await_return(error)

    def _await_return(self, cause: Exception) -> None:
        pause = 0.1
        while True:
            log.warning("Cannot reach Redis at %s; retrying in %g s. %s", self.where, pause, cause)
            time.sleep(pause)
            try:
                self.client.ping()
            except (redis.AuthenticationError, redis.ResponseError) as error:
                raise self._refusal(error) from None
            except (redis.ConnectionError, redis.TimeoutError) as error:
                cause, pause = error, min(2 * pause, _LONGEST_PAUSE)
            else:
                log.info("Redis at %s is back.", self.where)
                return

    def _refusal(self, error: Exception) -> InputError:
        if isinstance(error, redis.AuthenticationError):
            return InputError(
                f"Redis at {self.where} refused the login. "
                "Give the password in the address: redis://:PASSWORD@HOST:PORT"
            )
        return InputError(f"Redis at {self.where} refused a command: {error}")

    def read(self, stream: str, start: str, count: int) -> list[Entry]:
        """Entries from the id `start` on; from just after it if it is written `(id`."""
        return self.client.execute_command("XRANGE", stream, start, "+", "COUNT", count)

    def send(self, commands: Iterable[Command]) -> None:
        """Run the commands in one transaction."""
        with self.client.pipeline() as transaction:
            _execute(transaction, commands)

    def shards(self, propose: int | None = None) -> int | None:
        """The loop's number of shards, which the first process to propose one settles."""
        key = self.key("layout")
        if propose is not None:
            self.client.setnx(key, json.dumps({"version": VERSION, "shards": propose}))
        stored: Any = self.client.get(key)
        if stored is None:
            return None
        layout = json.loads(stored)
        check_version(layout["version"], VERSION, f"The loop {self.name!r} at {self.where}")
        if propose not in (None, layout["shards"]):
            raise InputError(
                f"The loop {self.name!r} at {self.where} runs with --shards {layout['shards']}, "
                f"not {propose}. Use that number, or start another loop with --name."
            )
        return layout["shards"]


class Checkpoint:
    """A process's saved state, written in one transaction with the commands it accounts for.

    Making one takes the role over: no commit by an earlier holder can land afterwards. So a
    process that loses its connection, and cannot know whether its last commit landed, makes a new
    checkpoint and continues from `saved`.
    """

    def __init__(self, broker: Broker, *role: object) -> None:
        self._broker, self._holder = broker, uuid.uuid4().hex.encode()
        self._state_key, self._holder_key = broker.key("state", *role), broker.key("holder", *role)
        with broker.client.pipeline() as transaction:
            transaction.set(self._holder_key, self._holder)
            transaction.get(self._state_key)
            self.saved: bytes | None = transaction.execute()[1]

    @staticmethod
    def peek(broker: Broker, *role: object) -> Any:
        """The saved state, or None, without taking the role over."""
        return broker.client.get(broker.key("state", *role))

    @staticmethod
    def is_held(broker: Broker, *role: object) -> bool:
        """Whether any process has taken the role yet."""
        return bool(broker.client.exists(broker.key("holder", *role)))

    def commit(self, state: bytes, commands: Iterable[Command] = ()) -> None:
        with self._broker.client.pipeline() as transaction:
            transaction.watch(self._holder_key)
            self._check_holder(transaction.get(self._holder_key))
            transaction.multi()
            try:
                _execute(transaction, [*commands, ("SET", self._state_key, state)])
            except redis.WatchError:
                self.confirm()
                raise

    def confirm(self) -> None:
        """Stop with a message if another process has taken the role over."""
        self._check_holder(self._broker.client.get(self._holder_key))

    def _check_holder(self, holder: object) -> None:
        if holder is None:
            raise redis.ConnectionError("The server has lost its data.")
        if holder != self._holder:
            raise InputError(
                f"Another process has taken over {self._state_key} at {self._broker.where} and "
                "continues from there. This one stops; nothing is lost or repeated."
            )


def _execute(transaction: Any, commands: Iterable[Command]) -> None:
    for command in commands:
        transaction.execute_command(*command)
    transaction.execute()


def _connect(address: str) -> tuple[redis.Redis, str]:
    """A client, and the address without its secrets."""
    try:
        url = urlsplit(address)
        if "@" in url.path + url.query + url.fragment:
            raise ValueError  # part of a password has been read as the host
        # The client must not retry by itself: it would send a transaction twice.
        client = redis.Redis.from_url(
            address, protocol=2, retry=Retry(NoBackoff(), 0), socket_timeout=60
        )
        client.connection_pool.make_connection()  # refuses unknown options, opens nothing
    except (ValueError, TypeError):
        raise InputError(
            "The Redis address is not valid. Write it like redis://:PASSWORD@HOST:6379/0, "
            "with any of / ? # @ in the password percent-encoded."
        ) from None
    return client, f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
