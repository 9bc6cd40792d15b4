"""Expectations on a server's audit log."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from support.server import Server


@contextmanager
def audited(server: Server, reason: str, **fields: object) -> Iterator[None]:
    """The block must add exactly one refusal to the audit log."""
    seen = len(server.audit())
    yield
    (line,) = [line for line in server.audit()[seen:] if line["outcome"] == "refused"]
    assert re.search(reason, line["reason"]), line
    assert line["address"].startswith("127.0.0.1:")
    assert {name: line[name] for name in fields} == fields
