"""Named callers: what each may see and hold, and what the log and the caller learn of a call."""

import concurrent.futures
import io
import subprocess
import threading
import time

import grpc
import netCDF4
import numpy as np
import pytest

import tenfold
from tenfold._proto import SERVICE, pb
from tests.support.servers import BIN, Server, clean_environment, eventually

TOKENS = """\
old-style
ana-1 name=ana mounts=a,pub
ana-2 name=ana mounts=pub read-only
bob   name=bob mounts=b,pub,.
eve   name=eve mounts=
small name=small memory=32MiB stored=1MiB
"""
TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    top = tmp_path_factory.mktemp("shared")
    for number, name in enumerate(("root", "a", "b", "pub")):
        (top / name).mkdir()
        np.save(top / name / "x.npy", np.full(3, number))
    np.save(top / "pub/large.npy", np.ones((1000, 1000)))
    for day in range(2):
        with netCDF4.Dataset(top / f"a/{day}.nc", "w", format="NETCDF3_CLASSIC") as file:
            file.createDimension("time", 1)
            file.createVariable("time", "i4", ["time"])[:] = day
            file.createVariable("salary", "f8", ["time"])[:] = 7
    (top / "tokens").write_text(TOKENS)
    mounts = ",".join(f"{name}={top / name}" for name in ("a", "b", "pub"))
    flags = ("--data-root", top / "root", "--mount", mounts, "--token-file", top / "tokens")
    with Server(*flags, "--memory-limit", "1GiB") as server:
        yield server


def connect(server, token, **options):
    return tenfold.Client(server.address, token=token, timeout=60, **options)


def logged(server, usage):
    def find():
        return [line for line in server.events("call") if line["request_id"] == usage.request_id]

    assert eventually(find)
    (line,) = find()
    return line


def test_a_token_reads_its_own_mounts_and_cannot_tell_that_there_are_others(shared):
    def reads(token):
        readable = []
        with connect(shared, token) as client:
            for path in ("x.npy", "a:x.npy", "b:x.npy", "pub:x.npy"):
                try:
                    readable.append(int(client.max(client.open(path))))
                except (tenfold.AccessError, tenfold.NotFoundError):
                    continue
        return readable

    assert reads("old-style") == [0, 1, 2, 3]
    assert reads("ana-1") == [1, 3]
    assert reads("ana-2") == [3]
    assert reads("bob") == [0, 2, 3]
    assert reads("eve") == []
    for token in ("ana-2", "bob", "eve"):
        errors = set()
        for mount in ("a", "z"):
            with connect(shared, token) as client, pytest.raises(tenfold.Error) as error:
                client.open(f"{mount}:x.npy")
            errors.add((error.value.code, str(error.value).replace(f"{mount}:", "")))
        assert len(errors) == 1


def requests_about(operand):
    """For each method that can name a tensor or a file, requests that name this one."""
    two = {"tensor": {"dtype": "DTYPE_FLOAT64", "shape": [2], "data": bytes(16)}}
    spec = {"spec": {"ops": ["OP_SUM"]}}
    reduce = {**spec, **operand}
    nested = [
        {"expression": {"nodes": [{"operand": operand}]}},
        {"concatenation": {"parts": [operand, operand]}},
    ]
    one = {"tensor": {"dtype": "DTYPE_FLOAT64", "data": bytes(8)}}
    yield "Reduce", reduce
    yield "Reduce", {**spec, **two, "weights": operand}
    for wrapped in nested:
        yield "Reduce", {**spec, **wrapped}
    yield "ReduceStream", {"header": {"request": reduce}}
    graph = {"nodes": [{"operand": operand}]}
    yield "Compute", {"header": {"graph": graph, "outputs": [{"node": 0}]}}
    yield "Jvp", {"request": reduce, "tangent": two}
    yield "Vjp", {"request": reduce, "cotangent": one}
    yield "Put", {"header": {"operand": operand}}
    yield "Stat", {"operand": operand}
    yield "Stat", {"operand": {**operand, "views": [{"transpose": {}}]}}
    yield "Read", {"operand": operand}
    yield "Batch", {"items": [{"reduce": reduce}]}
    yield "Batch", {"items": [{"stat": {"operand": operand}}]}
    yield "Explain", {"reductions": [reduce]}
    if "file" in operand:
        file = {key: operand["file"][key] for key in ("path", "concat")}
        yield "List", {"file": file}
        yield "Summarize", {"file": file}
        yield "Compare", {"a": file, "b": file}
        yield "Browse", {"path": "a:"}
    else:
        yield "Delete", operand


def first_reply(server, token, method, fields):
    request = getattr(pb, f"{method}Request")(**fields).SerializeToString()
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        call = channel.stream_stream(f"/{SERVICE.full_name}/{method}")
        replies = list(call(iter([request]), 60, [("authorization", f"Bearer {token}")]))
    return getattr(pb, f"{method}Response").FromString(replies[0])


def succeeds(server, token, method, fields):
    try:
        reply = first_reply(server, token, method, fields)
    except grpc.RpcError as error:
        if error.code() not in (grpc.StatusCode.NOT_FOUND, grpc.StatusCode.PERMISSION_DENIED):
            raise
        return False
    return method != "Batch" or not reply.items[0].HasField("error")


@pytest.mark.parametrize("kind", ["handle", "join"])
def test_no_method_shows_one_caller_what_is_anothers(shared, kind):
    with connect(shared, "ana-1") as ana:
        if kind == "handle":
            operand = {"handle": ana.put(np.ones(2)).handle}
        else:
            # With its version, a join is described from the cache of plans.
            file = {"path": "a:*.nc", "name": "salary", "concat": "time"}
            version = first_reply(shared, "ana-1", "Stat", {"operand": {"file": file}}).version
            operand = {"file": {**file, "version": version}}
    strangers = ["bob", "eve", "old-style" if kind == "handle" else "ana-2"]
    for method, fields in requests_about(operand):
        for token in strangers:
            assert not succeeds(shared, token, method, fields), (token, method)
        assert succeeds(shared, "ana-2" if kind == "handle" else "ana-1", method, fields), method


def test_a_caller_stores_and_holds_no_more_than_its_limits(shared):
    with connect(shared, "small") as small, connect(shared, "bob") as bob:
        assert small.describe().limits.memory_limit_bytes == 32 << 20
        first = small.put(np.zeros(100_000))
        assert shared.metric('tenfold_caller_stored_bytes{caller="small"}') == 800_000 + 1024
        with pytest.raises(tenfold.ResourceExhaustedError, match="'small' has no room"):
            small.put(np.zeros(100_000))
        bob.put(np.zeros(200_000))
        first.delete()
        small.put(np.zeros(100_000))

        # Its input may be larger than its memory, and its result may not.
        assert small.sum(np.ones(6_000_000)) == 6_000_000
        with pytest.raises(tenfold.ResourceExhaustedError, match="its caller's limit") as error:
            small.read(tenfold.concatenate([small.open("pub:large.npy")] * 5))
        assert error.value.retry_after is None
    assert eventually(lambda: shared.metric('tenfold_caller_calls_running{caller="small"}') == 0)
    assert shared.metric('tenfold_caller_memory_used_bytes{caller="small"}') == 0


def npy(values):
    file = io.BytesIO()
    np.save(file, values)
    return file.getvalue()


def test_a_caller_at_its_limit_waits_alone(site, start_server, tmp_path):
    site.put("/v.npy", npy(np.ones(5)))
    (tmp_path / "tokens").write_text("busy name=busy calls=2\nother name=other\n")
    flags = ("--max-queued-calls", 4, "--max-queued-small-calls", 0, "--queue-timeout", 60)
    server = start_server("--mount", f"web={site.url}", "--token-file", tmp_path / "tokens", *flags)
    go = threading.Event()
    site.answer = lambda request: go.wait(60) and site.serve(request)
    with (
        connect(server, "busy", retries=0) as busy,
        connect(server, "other", retries=0) as other,
        concurrent.futures.ThreadPoolExecutor(4) as threads,
    ):
        calls = [threads.submit(busy.open, "web:v.npy") for _ in range(4)]
        try:
            assert eventually(lambda: server.metric("tenfold_calls_queued") == 2)
            assert server.metric('tenfold_caller_calls_running{caller="busy"}') == 2
            with pytest.raises(tenfold.ResourceExhaustedError, match="limit of 2 calls") as error:
                busy.describe()
            assert error.value.retry_after is not None
            assert other.sum([1, 2]) == 3
            assert other.sum(np.ones(1_000_000)) == 1_000_000
        finally:
            go.set()
        assert [call.result().shape for call in calls] == [(5,)] * 4
    assert eventually(lambda: server.metric('tenfold_caller_limited_total{caller="busy"}') == 3)
    assert server.metric("tenfold_overload_refusals_total") == 0


def test_new_settings_apply_without_a_restart(start_server, tmp_path):
    np.save(tmp_path / "x.npy", np.ones(2))
    tokens = tmp_path / "tokens"
    tokens.write_text("one name=ana\n")
    server = start_server(
        "--data-root", tmp_path, "--token-file", tokens, "--reload-interval", 0.02
    )
    with connect(server, "one") as client:
        file, stored = client.open("x.npy"), client.put(np.ones(3))
        (tmp_path / "new").write_text("one name=ana mounts=\n")
        (tmp_path / "new").replace(tokens)
        assert eventually(lambda: server.events("reloaded"))
        with pytest.raises(tenfold.AccessError):
            client.sum(file)
        assert client.sum(stored) == 3


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("SECRET SECRET2", "only name=, mounts="),
        ("name=ana SECRET", "the token comes first"),
        (" name=ana", "the token comes first"),
        (" mounts=a name=ana", "the token comes first"),
        (" read-only", "the token comes first"),
        ('SECRET name=a"b', "a name has up to 64"),
        ("SECRET name=a name=b", "name= is given twice"),
        ("SECRET calls=2", "need name="),
        ("SECRET name=a calls=0", "calls= takes"),
        ("SECRET name=a memory=1MiB", "at least 32MiB"),
        ("SECRET name=a stored=much", "stored= takes"),
        ("SECRET mounts=absent", "a mount that the server does not have"),
        ("SECRET name=a\nSECRET name=b", "line 2: an earlier line has this token"),
        ("SECRET name=a calls=1\nSECRET2 name=a", "line 2: an earlier line gives this name"),
    ],
)
def test_a_bad_line_is_explained_without_its_words(tmp_path, lines, cause):
    (tmp_path / "tokens").write_text(lines)
    flags = ["--listen", "127.0.0.1:0", "--token-file", "tokens"]
    ended = subprocess.run(
        [BIN / "tenfold-server", *flags],
        cwd=tmp_path,
        env=clean_environment(),
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )
    assert ended.returncode == 1
    assert cause in ended.stderr
    assert "SECRET" not in ended.stderr


def test_the_log_and_the_caller_learn_who_read_what_and_where_the_time_went(
    site, start_server, tmp_path
):
    site.put("/v.npy", npy(np.ones(500_000)))
    (tmp_path / "tokens").write_text("t name=ana\n")
    server = start_server("--mount", f"web={site.url}", "--token-file", tmp_path / "tokens")
    with connect(server, "t") as client:
        tensor = client.open("web:v.npy")
        client.sum([1])
        site.requests.clear()
        site.answer = lambda request: time.sleep(0.3) or site.serve(request)
        with tenfold.record_calls(f"00-{TRACE}-{SPAN}-01") as calls:
            assert client.sum(tensor) == 500_000
    (usage,) = calls
    assert (usage.method, usage.caller) == ("Reduce", "ana")
    assert usage.storage_requests == len(site.requests)
    assert 4_000_000 <= usage.storage_bytes < 4_200_000
    assert usage.storage_ms > 550 > usage.compute_ms > 0
    assert usage.queued_ms + usage.storage_ms + usage.compute_ms <= usage.total_ms

    line = logged(server, usage)
    assert line["sources"] == ["web:v.npy"]
    assert (line["level"], line["trace_id"], line["parent_span_id"]) == ("info", TRACE, SPAN)
    assert line["total_ms"] >= usage.total_ms
    for name in vars(usage).keys() - {"total_ms"}:
        assert line[name] == getattr(usage, name), name
    assert server.metric('tenfold_caller_bytes_total{caller="ana",kind="storage"}') > 4_000_000
    assert server.metric('tenfold_storage_read_bytes_total{mount="web"}') > 4_000_000


def test_the_log_has_what_a_caller_saved_or_was_refused(start_server, tmp_path):
    (tmp_path / "tokens").write_text("t name=ana mounts=out\nr name=bob read-only\n")
    (tmp_path / "out").mkdir()
    mount = f"out={tmp_path / 'out'}#writable"
    server = start_server("--mount", mount, "--token-file", tmp_path / "tokens")

    def sources(calls):
        return logged(server, calls[-1])["sources"]

    with connect(server, "t") as ana, connect(server, "r") as bob, tenfold.record_calls() as calls:
        ana.save("out:y.npy", ana.put(np.ones(2)))
        assert sources(calls) == ["out:y.npy"]
        with pytest.raises(tenfold.AccessError):
            bob.save("out:z.npy", bob.open("out:y.npy"))
        assert sources(calls) == ["out:z.npy", "out:y.npy"]
        with pytest.raises(tenfold.AccessError):
            ana.browse("other:")
        assert sources(calls) == ["other:"]
        with pytest.raises(tenfold.InvalidArgumentError):
            ana.browse("out:" + "a" * 50_000)
        assert len(sources(calls)[0]) == 2048


def test_streams_failures_and_mapped_files_have_their_figures(shared):
    with connect(shared, "old-style") as client:
        large = client.open("pub:large.npy")
        client.sum([1])
        with tenfold.record_calls() as outer:
            client.sum(np.ones(1_000_000))
            with tenfold.record_calls() as inner:
                client.sum(large[:100])
                client.read(large[:500])
                with pytest.raises(tenfold.NotFoundError):
                    client.open('pub:"absent"\n')
            tenfold.sum([1])
    upload, part, read, failed = outer
    assert inner == [part, read, failed]
    assert (upload.caller, upload.storage_requests) == ("unnamed", 0)
    assert upload.received_bytes > 8_000_000
    assert 800_000 <= part.storage_bytes < 900_000
    assert 4_000_000 <= read.storage_bytes < 4_100_000
    assert read.sent_bytes > 4_000_000
    assert logged(shared, failed)["sources"] == ['pub:"absent"\n']


@pytest.mark.parametrize(
    ("header", "is_taken"),
    [
        (f"00-{TRACE}-{SPAN}-00", True),
        (f"01-{TRACE}-{SPAN}-01-more", True),
        (f"00-{TRACE}-{SPAN}-01-more", False),
        (f"ff-{TRACE}-{SPAN}-01", False),
        (f"00-{TRACE.upper()}-{SPAN}-01", False),
        (f"00-{'0' * 32}-{SPAN}-01", False),
        ('"}', False),
    ],
)
def test_a_malformed_traceparent_is_ignored(shared, header, is_taken):
    with connect(shared, "bob") as client, tenfold.record_calls(header) as calls:
        client.open("x.npy")
    assert logged(shared, calls[-1]).get("trace_id") == (TRACE if is_taken else None)
