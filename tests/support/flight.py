"""Flight SQL clients: the ADBC driver, pyarrow for the calls that ADBC does not make, and `skep sql`."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
from adbc_driver_flightsql import dbapi
from pyarrow import flight

from support.server import Server, binary

AUTHORIZATION = "adbc.flight.sql.authorization_header"
COOKIES = "adbc.flight.sql.rpc.with_cookie_middleware"
SESSION_OPTION = "adbc.flight.sql.session.option."


def url(server: Server, tls: bool = False) -> str:
    return f"grpc{'+tls' if tls else ''}://127.0.0.1:{server.flight_port}"


def connect(server: Server, options: Mapping[str, str] | None = None, ca: Path | None = None) -> Any:
    """An ADBC connection, under TLS if there is a `ca` to trust."""
    trust = {"adbc.flight.sql.client_option.tls_root_certs": ca.read_text()} if ca else {}
    return dbapi.connect(url(server, bool(ca)), db_kwargs={**trust, **(options or {})}, autocommit=True)


def table(connection: Any, sql: str, parameters: object = None) -> Any:
    with connection.cursor() as cursor:
        return cursor.execute(sql, parameters).fetch_arrow_table()


def rows(connection: Any, sql: str, parameters: object = None) -> list[tuple[Any, ...]]:
    return list(zip(*(column.to_pylist() for column in table(connection, sql, parameters).columns)))


def message(*fields: str | bytes | int | None) -> bytes:
    """A protobuf message whose fields are numbered from 1."""

    def varint(number: int) -> bytes:
        return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)

    encoded = b""
    for number, value in enumerate(fields, 1):
        if isinstance(value, int):
            encoded += varint(number << 3) + varint(value)
        elif value is not None:
            data = value.encode() if isinstance(value, str) else value
            encoded += varint(number << 3 | 2) + varint(len(data)) + data
    return encoded


def command(name: str, *fields: str | bytes | int | None) -> bytes:
    return message(f"type.googleapis.com/arrow.flight.protocol.sql.{name}", message(*fields))


class Calls:
    """Single Flight calls on one connection. It keeps no cookie and no token, and only sends `headers`."""

    def __init__(self, server: Server, **headers: str) -> None:
        self.client = flight.connect(url(server))
        self.options = flight.FlightCallOptions(
            headers=[(k.encode(), v.encode()) for k, v in headers.items()]
        )

    def info(self, name: str, *fields: str | bytes | int | None) -> Any:
        descriptor = flight.FlightDescriptor.for_command(command(name, *fields))
        return self.client.get_flight_info(descriptor, self.options)

    def reader(self, info: Any) -> Any:
        return self.client.do_get(info.endpoints[0].ticket, self.options)

    def table(self, name: str, *fields: str | bytes | int | None) -> Any:
        info = self.info(name, *fields)
        result = self.reader(info).read_all()
        assert result.schema == info.schema
        return result

    def value(self, sql: str) -> Any:
        """The first value of a statement's result, if it has one."""
        result = self.table("CommandStatementQuery", sql)
        return result[0][0].as_py() if result.num_rows else None

    def action(self, name: str, body: bytes = b"") -> bytes:
        results = self.client.do_action(flight.Action(name, body), self.options)
        return b"".join(result.body.to_pybytes() for result in results)

    def put(self, name: str, *fields: str | bytes, parameters: Any = None, **write: object) -> bytes:
        """The metadata of the reply. `write` holds options for the IPC writer."""
        descriptor = flight.FlightDescriptor.for_command(command(name, *fields))
        options = (
            flight.FlightCallOptions(write_options=pa.ipc.IpcWriteOptions(**write)) if write else self.options
        )
        writer, replies = self.client.do_put(
            descriptor, parameters.schema if parameters else pa.schema([]), options
        )
        with writer:
            if parameters:
                writer.write(parameters)
            writer.done_writing()
            return bytes(replies.read() or b"")


def skep(
    *arguments: str | Path, env: Mapping[str, str] | None = None, stdin: str = ""
) -> subprocess.CompletedProcess[str]:
    """Runs a subcommand to its end."""
    environment = {**os.environ, **(env or {})}
    return subprocess.run(
        [binary(), *arguments], env=environment, input=stdin, capture_output=True, text=True
    )
