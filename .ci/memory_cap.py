"""The load of .ci/suites/memory-cap. `load FILE` records each stream's length in FILE, and `verify FILE` checks them."""

import json
import os
import socket
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

MIB = 1 << 20
PORT = int(os.environ["PENSTOCK_PORT"])
TIMEOUT_SECONDS = 120


def connect() -> Any:
    """Without retries, so that a closed connection fails the suite."""
    return redis.Redis(
        port=PORT,
        protocol=2,
        socket_timeout=TIMEOUT_SECONDS,
        retry=Retry(NoBackoff(), 0),
    )


def run_concurrently(task: Callable[[int], int], client_count: int) -> int:
    with ThreadPoolExecutor(client_count) as pool:
        return sum(pool.map(task, range(client_count)))


def wait_for_length(key: str, expected_length: int) -> None:
    client = connect()
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while (length := client.xlen(key)) < expected_length:
        assert time.monotonic() < deadline, (
            f"{key} has {length} of {expected_length} entries"
        )
        time.sleep(0.1)


def send_partial_requests() -> dict[str, int]:
    """16 clients are each one byte short of a 60 MiB add."""
    request = (
        b"*5\r\n$4\r\nXADD\r\n$5\r\nlarge\r\n$1\r\n*\r\n$1\r\nf\r\n$%d\r\n%s\r"
        % (60 * MIB, bytes(60 * MIB))
    )
    sockets = [
        socket.create_connection(("127.0.0.1", PORT), TIMEOUT_SECONDS)
        for _ in range(16)
    ]
    for connection in sockets:
        connection.sendall(request)
    connect().xadd("small", {"f": bytes(50_000)})
    stored_count = 0
    for connection in sockets:
        with connection:
            connection.sendall(b"\n")
            reply = connection.makefile("rb").readline()
        assert reply.startswith((b"$", b"-OOM")), reply
        stored_count += reply.startswith(b"$")
    assert stored_count > 0, "every large add was refused"
    return {"large": stored_count, "small": 1}


def request_huge_replies() -> dict[str, int]:
    """Listings of 640 MiB, alone and inside EXEC, and 12 readers of a 60 MiB entry."""
    client = connect()
    client.xgroup_create("pending", "g", mkstream=True)
    pipeline = client.pipeline(transaction=False)
    for _ in range(10_000):
        pipeline.xadd("pending", {"f": "v"})
    pipeline.execute()
    client.xreadgroup("g", "c" * (64 << 10), {"pending": ">"})

    def list_pending(_: int) -> int:
        transaction = connect().pipeline()
        transaction.xpending_range("pending", "g", "-", "+", 10_000)
        transaction.execute_command("XINFO", "STREAM", "pending", "FULL", "COUNT", 0)
        transaction.xadd("after-listing", {"f": "v"})
        *listings, entry_id = transaction.execute(raise_on_error=False)
        assert all(isinstance(listing, redis.OutOfMemoryError) for listing in listings)
        assert isinstance(entry_id, bytes), entry_id
        return 1

    def read_large_entry(_: int) -> int:
        with socket.create_connection(
            ("127.0.0.1", PORT), TIMEOUT_SECONDS
        ) as connection:
            connection.sendall(b"XRANGE large - + COUNT 1\r\nQUIT\r\n")
            return connection.makefile("rb").read().count(0)

    added_count = run_concurrently(list_pending, 4)
    try:
        client.xpending_range("pending", "g", "-", "+", 10_000)
    except redis.OutOfMemoryError:
        pass
    else:
        raise AssertionError("a 640 MiB reply was not refused")
    assert run_concurrently(read_large_entry, 12) == 12 * 60 * MIB
    return {"pending": 10_000, "after-listing": added_count}


def queue_full_transactions() -> dict[str, int]:
    """Eight transactions of 100 MiB at once, then one alone. Each is stored whole or not at all."""
    value = bytes(64 << 10)

    def run_transaction(_: int) -> int:
        transaction = connect().pipeline()
        for _ in range(1600):
            transaction.xadd("queued", {"f": value})
        try:
            return len(transaction.execute())
        except redis.OutOfMemoryError:
            return 0

    concurrent_count = run_concurrently(run_transaction, 8)
    assert run_transaction(0) == 1600, "a transaction within the budget was refused"
    return {"queued": concurrent_count + 1600}


def release_delayed_messages() -> dict[str, int]:
    """128 messages of 5 MiB become due together."""
    client = connect()
    value = bytes(5 * MIB)
    for index in range(128):
        target = ("DUE", 3_600_000, "INTO", "due", "EACH")
        client.execute_command(
            "MG.ADD",
            "delays",
            index,
            index,
            *target,
            "FIELDS",
            "index",
            index,
            "f",
            value,
        )
    transaction = client.pipeline()
    for index in range(128):
        transaction.execute_command("MG.SET", "delays", index, "DUE", 1)
    transaction.execute()
    wait_for_length("due", 128)
    return {"due": 128}


def release_large_group() -> dict[str, int]:
    """One EACH group that is larger than the limit."""
    client = connect()
    value = bytes(MIB)
    for index in range(600):
        target = ("SIZE", 600, "INTO", "each", "EACH")
        client.execute_command(
            "MG.ADD",
            "groups",
            "g",
            index,
            *target,
            "FIELDS",
            "index",
            index,
            "f",
            value,
        )
    wait_for_length("each", 600)
    return {"each": 600}


def read_indexes(key: str) -> list[int]:
    client = connect()
    indexes: list[int] = []
    start = b"-"
    while entries := client.xrange(key, start, count=8):
        indexes += [int(fields[b"index"]) for _, fields in entries]
        start = b"(" + entries[-1][0]
    return indexes


def run_load(path: Path) -> None:
    client_memory = int(connect().config_get("client-memory")["client-memory"])
    assert client_memory == 128 * MIB, (
        f"client-memory is {client_memory}, expected a quarter of the limit"
    )
    lengths: dict[str, int] = {}
    for scenario in (
        send_partial_requests,
        request_huge_replies,
        queue_full_transactions,
        release_delayed_messages,
        release_large_group,
    ):
        start_time = time.monotonic()
        lengths |= scenario()
        print(f"{scenario.__name__}: {time.monotonic() - start_time:.1f} s", flush=True)
    path.write_text(json.dumps(lengths))


def verify_streams(path: Path) -> None:
    client = connect()
    expected_lengths = json.loads(path.read_text())
    lengths = {key: client.xlen(key) for key in expected_lengths}
    assert lengths == expected_lengths, f"expected {expected_lengths}, got {lengths}"
    assert sorted(read_indexes("due")) == list(range(128))
    assert read_indexes("each") == list(range(600))


if __name__ == "__main__":
    {"load": run_load, "verify": verify_streams}[sys.argv[1]](Path(sys.argv[2]))
