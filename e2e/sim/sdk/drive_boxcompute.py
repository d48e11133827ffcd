"""Drives the simulator at SIM_ORIGIN with BoxCompute's own SDK, which checks each answer's shape.

The SDK has no start, stop, metadata or autoResume, so it says nothing about those.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from urllib.parse import urlsplit

import httpx
from boxcompute import BoxCompute, BoxComputeError, Sandbox

SERVER = r"""
    socket S, 2, 1, 0; bind S, pack "Snx12", 2, 8080; listen S, 8;
    exit if fork; close STDOUT; close STDERR;
    while (accept C, S) {
        while (<C>) { last if /^\r?$/ }
        print C "HTTP/1.0 200 OK\r\n\r\nhello"; close C;
    }"""


@contextmanager
def refused(status: int, code: str) -> Iterator[None]:
    try:
        yield
    except BoxComputeError as error:
        assert (error.status, error.code) == (status, code), error
    else:
        raise AssertionError(f"expected {status} {code}")


def settled(client: BoxCompute, sandbox: Sandbox) -> Sandbox:
    while sandbox.state.value == "pending":
        time.sleep(0.05)
        sandbox = client.sandboxes.inspect(sandbox.id)
    return sandbox


def commands_and_files(client: BoxCompute, vm: str) -> None:
    execute = partial(client.sandboxes.execute, vm)
    result = execute(argv=["sh", "-c", 'echo "$HOME $A"; pwd >&2; exit 3'], env={"A": "é"})
    assert (result.stdout, result.stderr, result.exit_code) == ("/workspace é\n", "/workspace\n", 3)
    result = execute(argv=["seq", "9"], max_output_bytes=4)
    assert (result.stdout, result.stdout_truncated) == ("1\n2\n", True)
    assert execute(argv=["sleep", "600"], timeout_seconds=1).timed_out
    with refused(400, "INVALID_REQUEST"):
        execute(argv=["echo", ""])

    client.files.write(vm, "/workspace/a b", bytes(range(256)))
    assert client.files.stat(vm, "/workspace/a b").size == 256
    assert execute(argv=["od", "-An", "-j254", "-tx1", "a b"]).stdout.split() == ["fe", "ff"]
    with refused(400, "INVALID_PATH"):
        client.files.write(vm, "/tmp/outside", b"")
    with refused(413, "PAYLOAD_TOO_LARGE"):
        client.files.write(vm, "/workspace/large", bytes((8 << 20) + 1))
    with refused(404, "FILE_NOT_FOUND"):
        client.files.stat(vm, "/workspace/large")


def one_preview(client: BoxCompute, vm: str) -> None:
    client.sandboxes.execute(vm, argv=["perl", "-e", SERVER])
    preview = client.previews.create(vm, port=8080)
    assert preview.expires_at <= datetime.now(UTC) + timedelta(hours=1)
    assert httpx.get(str(preview.url), timeout=None).text == "hello"
    with refused(409, "SANDBOX_UNAVAILABLE"):
        client.previews.create(vm, port=8081)
    client.previews.close(vm, preview.preview_id)
    client.previews.create(vm, port=8081)


def main(client: BoxCompute) -> None:
    group = client.workspaces.create(name="tests", idempotency_key="group")
    assert client.workspaces.list() == [group]
    create = partial(client.sandboxes.create, workspace_id=group.id, vm_sandbox=True, size="large")
    with refused(409, "IDEMPOTENCY_CONFLICT"):
        create(idempotency_key="group")
    sandbox = settled(client, create(idempotency_key="first"))
    assert (sandbox.state.value, client.sandboxes.list()) == ("running", [sandbox])

    # The account has room for one.
    extra = settled(client, create(idempotency_key="second"))
    assert extra.state.value == "expired"
    with refused(429, "RATE_LIMITED"):
        create(idempotency_key="second")

    commands_and_files(client, sandbox.id)
    one_preview(client, sandbox.id)

    client.sandboxes.delete(extra.id)
    client.sandboxes.delete(sandbox.id)
    assert create(idempotency_key="first").id == sandbox.id
    with refused(404, "NOT_FOUND"):
        client.sandboxes.inspect(sandbox.id)


if __name__ == "__main__":
    origin = os.environ["SIM_ORIGIN"]
    assert urlsplit(origin).hostname == "127.0.0.1", "SIM_ORIGIN must be a simulator on loopback"
    with BoxCompute(api_key="sdk-key", base_url=origin) as box:
        main(box)
