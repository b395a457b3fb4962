"""Request ids that say enough of their request for any worker to take a click on it."""

import os
import zlib
from collections.abc import Iterable
from typing import NamedTuple, Self

INDEX_BITS = 256  # with more candidates, several share a bit, and the joiner has the last word


class RequestId(NamedTuple):
    """Written as four hexadecimal numbers and a checksum.

    >>> written = str(RequestId.new(time=5, received=9, indices=[3, 0]))
    >>> RequestId.parse(written).shows(3), RequestId.parse(written).shows(1)
    (True, False)
    >>> RequestId.parse("6" + written[1:]) is None
    True
    """

    time: int  # of the impressions, in microseconds since 1970
    received: int  # by the server's clock. It is `time`, unless the request stated its own
    shown: int  # a bit for the index of each candidate that was shown
    nonce: int

    @classmethod
    def new(cls, time: int, received: int, indices: Iterable[int]) -> Self:
        shown = sum({1 << (index % INDEX_BITS) for index in indices})
        return cls(time, received, shown, int.from_bytes(os.urandom(5)))

    @classmethod
    def parse(cls, written: str) -> Self | None:
        """None if no server has made this id."""
        try:
            found = cls._make(int(number, 16) for number in written.split("_", 4)[:4])
        except (ValueError, TypeError):
            return None
        return found if str(found) == written else None

    def __str__(self) -> str:
        numbers = f"{self.time:x}_{self.received:x}_{self.shown:x}_{self.nonce:x}"
        return f"{numbers}_{zlib.crc32(numbers.encode()):x}"

    def shows(self, index: int) -> bool:
        return index >= 0 and bool(self.shown & (1 << (index % INDEX_BITS)))


def impression_id(request_id: str, index: int) -> str:
    """The joiner needs an id for each item shown."""
    return f"{request_id}:{index}"
