"""The connection to Redis or Valkey: retries, key names, and writes that are all or nothing."""

import json
import logging
import time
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
POLL = 0.05  # seconds between polls of a stream that has nothing new
_MAX_BACKOFF = 5.0
_SIZE_LIMITS = {"proto-max-bulk-len": 512 << 20, "client-query-buffer-limit": 1 << 30}  # defaults
# Replies of a server that is failing over, short of replicas, busy, or unable to write its disk.
_TEMPORARY = ("READONLY", "MASTERDOWN", "NOREPLICAS", "BUSY", "MISCONF")

# MULTI/EXEC cannot serve: it goes on after a command that fails, and a full server refuses it even
# if it would free memory. A script whose first write is a deletion is exempt from `maxmemory`.
_TRANSACTION = """
local holder, drains = ARGV[1], ARGV[2] == '1'
if holder ~= '' and redis.call('GET', KEYS[1]) ~= holder then return 0 end
local function failed(reply) return type(reply) == 'table' and reply.err end
if drains then
    local reply = redis.pcall('DEL', KEYS[2])
    if failed(reply) then return reply end
end
local at, added = 3, {}
while at <= #ARGV do
    local last = at + tonumber(ARGV[at])
    local name, key = ARGV[at + 1], ARGV[at + 2]
    local reply = redis.pcall(unpack(ARGV, at + 1, last))
    if failed(reply) then
        for _, entry in ipairs(added) do redis.call('XDEL', entry[1], entry[2]) end
        return {err = reply.err .. ' (' .. name .. ' ' .. key .. ')'}
    end
    if name == 'XADD' then added[#added + 1] = {key, reply} end
    if name == 'SET' then added = {} end
    at = last + 1
end
return 1
"""
_ORDER = {"XADD": 0, "SET": 1}  # what can be undone, then the commit point, then the deletions


class StateLost(Exception):
    """The server may have forgotten recent writes, so work must restart from what it has."""


class Broker:
    """One loop's keys on one server. All of them begin with `name`."""

    def __init__(self, address: str, name: str = "leafclick") -> None:
        self.name = name
        self.client, self.where = _connect(address)
        self.client.set_response_callback("XRANGE", lambda entries, **_: entries)

    def key(self, *parts: object) -> str:
        return ":".join(map(str, (self.name, *parts)))

    def retrying(self, work: Callable[[], Result]) -> Result:
        """Start `work` again whenever the server is unavailable, for as long as it takes."""
        while True:
            try:
                return work()
            except StateLost as error:
                log.warning("Redis at %s %s; continuing from what it holds.", self.where, error)
            except redis.RedisError as error:
                self._await_return(error)

    def _await_return(self, cause: Exception) -> None:
        pause = 0.1
        while True:
            self._raise_if_permanent(cause)
            fault = "write to" if isinstance(cause, redis.ResponseError) else "reach"
            log.warning(
                "Cannot %s Redis at %s; retrying in %g s. %s", fault, self.where, pause, cause
            )
            time.sleep(pause)
            # After a failover, only a new connection reaches the new primary.
            self.client.connection_pool.disconnect(inuse_connections=False)
            try:
                self.client.delete(self.key("probe"))  # a replica would answer a ping
            except redis.RedisError as error:
                cause, pause = error, min(2 * pause, _MAX_BACKOFF)
            else:
                log.info("Redis at %s is back.", self.where)
                return

    def _raise_if_permanent(self, error: Exception) -> None:
        if isinstance(error, redis.AuthenticationError):
            raise InputError(
                f"Redis at {self.where} refused the login. "
                "Give the password in the address: redis://:PASSWORD@HOST:PORT"
            ) from None
        unreachable = isinstance(error, redis.ConnectionError | redis.TimeoutError)
        if not (unreachable or _code(error) in _TEMPORARY):
            raise InputError(f"Redis at {self.where} refused a command: {error}") from None

    def check_server(self) -> str | None:
        """Refuse a server that may evict our keys. Returns an id that changes when it restarts."""
        try:
            info: Any = self.client.info()
        except redis.exceptions.NoPermissionError:
            return None
        policy = str(info.get("maxmemory_policy"))
        if info.get("maxmemory") and policy.startswith("allkeys"):  # our keys never expire
            raise InputError(
                f"Redis at {self.where} has maxmemory-policy {policy}, so it deletes events when "
                "it is full. Set it to noeviction: CONFIG SET maxmemory-policy noeviction"
            )
        return info.get("run_id")

    def read(self, stream: str, start: str, count: int) -> list[Entry]:
        """Entries from the id `start` on; from just after it if it is written `(id`."""
        return self.client.execute_command("XRANGE", stream, start, "+", "COUNT", count)

    def send(
        self,
        commands: Iterable[Command],
        only_if: tuple[str, bytes] | None = None,
        drains: bool = True,
    ) -> bool:
        """Run all the commands or none. Says whether they ran.

        `only_if` is a key and the value that it must have. A write that `drains` the loop goes
        ahead on a full server; any other waits there for room.
        """
        commands = sorted(commands, key=lambda command: _ORDER.get(command[0], len(_ORDER)))
        self._check_sizes(commands)
        key, value = only_if or (self.key("probe"), b"")
        keys = [key, self.key("probe"), *{command[1] for command in commands}]
        words = [word for command in commands for word in (len(command), *command)]
        pause = POLL
        while True:
            try:
                arguments = len(keys), *keys, value, int(drains), *words
                return bool(self.client.execute_command("EVAL", _TRANSACTION, *arguments))
            except redis.ResponseError as error:
                if _code(error) != "OOM":
                    raise
            if pause >= 1:
                log.warning("Redis at %s is full; waiting for the loop to drain it.", self.where)
            time.sleep(pause)
            pause = min(2 * pause, _MAX_BACKOFF)

    def _check_sizes(self, commands: list[Command]) -> None:
        """The server drops the connection on a value that is too large, as if it had crashed."""
        for _, key, *_, value in (command for command in commands if len(command) > 2):
            if isinstance(value, bytes) and len(value) >= 1 << 20:  # no limit can be lower
                for setting in _SIZE_LIMITS:
                    if len(value) > (limit := self._limit(setting)):
                        raise InputError(
                            f"{key} needs {len(value):,} bytes, and Redis at {self.where} takes "
                            f"{limit:,} at most. Raise its {setting} and start this process "
                            "again; nothing is lost."
                        )

    def _limit(self, setting: str) -> int:
        try:
            found: Any = self.client.config_get(setting)
        except redis.ResponseError:  # managed servers hide their settings
            found = {}
        return int(found.get(setting, _SIZE_LIMITS[setting]))

    def shards(self, propose: int | None = None) -> int | None:
        """The loop's number of shards, which the first process to propose one settles."""
        key = self.key("layout")
        if propose is not None:
            self.send([("SETNX", key, json.dumps({"version": VERSION, "shards": propose}))])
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


def _code(error: Exception) -> str:
    """The first word of an error reply. The client turns some into classes."""
    classes = {
        redis.ReadOnlyError: "READONLY",
        redis.exceptions.OutOfMemoryError: "OOM",
        redis.exceptions.MasterDownError: "MASTERDOWN",
    }
    text = str(error).rpartition(": -")[2]  # Redis 6 puts a script's line number in front
    return classes.get(type(error)) or text.partition(" ")[0]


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
