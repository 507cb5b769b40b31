"""`tenfold load` against a real server, and against a front that misbehaves on cue."""

import itertools
import json
import re
import shlex
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import grpc
import numpy as np
import pytest

from tenfold._proto import pb
from tests.support.servers import BIN
from tests.support.web import Site

COMPLEX_OPS = (
    "sum,mean,min,max,argmin,argmax,min_with_index,max_with_index,var,std,l1,l2,sum_square,"
    "rms,"
    "any,all,count"
)
REAL_DTYPES = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64"
)


def load(cli, *flags, warmup=0, code=0):
    done = cli.run("load", "--duration", "0.3s", "--warmup", warmup, "--json", *flags)
    assert done.returncode == code, done.stderr
    return json.loads(done.stdout)


class Front(grpc.GenericRpcHandler):
    """Passes calls on to a real server, and lets `tamper` at each reply to Reduce."""

    def __init__(self, channel):
        self.channel = channel
        self.tamper = lambda reply, context: None
        self.calls = []

    def service(self, call):
        def handle(requests, context):
            method = call.method.rpartition("/")[2]
            self.calls.append((method, context.peer()))
            for reply in self.channel.stream_stream(call.method)(requests):
                if method == "Reduce":
                    parsed = pb.ReduceResponse.FromString(reply)
                    self.tamper(parsed, context)
                    reply = parsed.SerializeToString()
                yield reply

        return grpc.stream_stream_rpc_method_handler(handle)

    def peers(self, method):
        return [peer for name, peer in self.calls if name == method]


@pytest.fixture
def front(server, cli):
    with grpc.insecure_channel(server.address) as channel, ThreadPoolExecutor(8) as threads:
        front = Front(channel)
        listener = grpc.server(threads, [front])
        port = listener.add_insecure_port("127.0.0.1:0")
        cli.environment["TENFOLD_SERVER"] = f"127.0.0.1:{port}"
        listener.start()
        yield front
        listener.stop(None).wait()


def test_the_known_answers_agree_with_the_server_for_every_op_and_dtype(cli):
    parts = [(COMPLEX_OPS + ",logsumexp", dtype) for dtype in REAL_DTYPES.split()]
    parts += [(op, dtype) for op in ("prod", "log_sum") for dtype in REAL_DTYPES.split()]
    parts += [(op, dtype) for op in (COMPLEX_OPS, "prod") for dtype in ("complex64", "complex128")]
    flags = [
        f"--workload=op={op} dtype={dtype} axis={axis}"
        for op, dtype in parts
        for axis in ("all", "0,2", "1")
    ]
    report = load(cli, "--shape", "5,3,67", "--rate", 2000, *flags)
    assert report["wrong_results"] == 0
    assert report["status"] == {"OK": report["calls"]}
    assert all(part["calls"] > 0 for part in report["workloads"])


def test_the_known_answers_agree_with_the_server_for_weights_and_labels(cli):
    weighted = "sum,mean,rms,var,std,cov,corr,histogram,topk,min_with_index,argmax,all,count"
    others = "l1,l2,dot,cosine,logsumexp,median,quantile"
    parts = [f"{weighted} weighted=yes", f"{weighted} weighted=yes groups=2", f"{others} groups=2"]
    flags = [
        f"--workload=op={part} dtype={dtype} axis={axis}"
        for part in parts
        for dtype in ("bool", "uint8", "int64", "bfloat16", "float32", "float64")
        for axis in ("all", "0,2", "1", "2")
    ]
    report = load(cli, "--shape", "5,7,67", "--rate", 2000, *flags)
    assert report["wrong_results"] == 0
    assert report["status"] == {"OK": report["calls"]}
    assert all(part["calls"] > 0 for part in report["workloads"])
    for mode in ("stream", "stored"):
        report = load(cli, "--weighted", "--groups", 12, "--axis", 0, "--input", mode)
        assert report["verdict"] == "Passed"
    assert "too few elements" in cli.run("load", "--shape", 3, "--groups", 4).stderr


@pytest.mark.parametrize(
    ("op", "flipped_bit", "wrong"), [("sum", 1, True), ("std", 1, False), ("std", 64, True)]
)
def test_a_reply_outside_its_promise_is_wrong(cli, front, op, flipped_bit, wrong):
    def flip(reply, _):
        data = reply.outputs[0].values.data
        reply.outputs[0].values.data = data[:-8] + bytes([data[-8] ^ flipped_bit]) + data[-7:]

    front.tamper = flip
    flags = ("--op", op, "--dtype", "float64", "--shape", "4,50", "--axis", 1)
    report = load(cli, *flags, code=3 if wrong else 0)
    assert report["calls"] > 0
    assert report["wrong_results"] == (report["calls"] if wrong else 0)


@pytest.mark.parametrize(
    ("mode", "methods"),
    [("unary", {"Reduce"}), ("stream", {"ReduceStream"}), ("stored", {"Put", "Reduce", "Delete"})],
)
def test_input_modes_and_connections(cli, front, mode, methods):
    report = load(cli, "--shape", 300_000, "--input", mode, "--connections", 3)
    assert {name for name, _ in front.calls} == {"Describe", *methods}
    peers = front.peers("ReduceStream" if mode == "stream" else "Reduce")
    assert (len(peers), len(set(peers))) == (report["calls"], 3)
    assert report["gigabytes_per_second"] == pytest.approx(report["calls_per_second"] * 1.2e-3)
    assert sum(part["calls"] for part in report["histogram"]) == report["calls"]
    assert list(report["latency_ms"].values()) == sorted(report["latency_ms"].values())


def test_the_known_answers_of_statistics_agree_with_the_server(cli):
    flags = [
        f"--workload=op={ops} dtype={dtype} axis={axis}"
        for ops in (
            "median,quantile,histogram,topk,abs_max,mode,mad",
            "dot,cov,corr,cosine,slope,skew,kurtosis,first,last",
        )
        for dtype in REAL_DTYPES.split()
        for axis in ("all", "0,2", "1")
    ]
    flags.append("--workload=op=longest_run,count_runs dtype=bool axis=2")
    report = load(cli, "--shape", "5,4,67", "--rate", 1000, *flags)
    assert report["status"] == {"OK": report["calls"]}
    assert all(part["calls"] > 0 for part in report["workloads"])


@pytest.mark.parametrize(
    ("op", "field"),
    [("quantile", "values"), ("histogram", "edges"), ("topk", "indices"), ("corr", "values")],
)
def test_a_wrong_statistic_is_noticed(cli, front, op, field):
    def flip(reply, _):
        tensor = getattr(reply.outputs[0], field)
        tensor.data = tensor.data[:-1] + bytes([tensor.data[-1] ^ 1])

    front.tamper = flip
    report = load(cli, "--op", op, "--shape", "4,50", "--axis", 1, "--input", "unary", code=3)
    assert report["wrong_results"] == report["calls"] == len(front.peers("Reduce")) > 0


@pytest.mark.parametrize("mode", ["auto", "stored", "file"])
def test_batches_of_every_input(cli, front, data_root, mode):
    before = set(data_root.iterdir())
    flags = ("--op", "corr", "--shape", 250, "--input", mode, "--data-root", data_root)
    report = load(cli, *flags, "--batch", 5)
    assert report["status"] == {"OK": len(front.peers("Batch"))}
    assert report["gigabytes_per_second"] == pytest.approx(report["calls_per_second"] * 1e-5)
    assert len(front.peers("Put")) == len(front.peers("Delete")) == (2 if mode == "stored" else 0)
    assert set(data_root.iterdir()) == before


def test_a_batch_whose_items_fail_has_not_ended_ok(cli):
    elsewhere = ("--input", "file", "--data-root", cli.directory)
    report = load(cli, "--shape", 8, *elsewhere, "--batch", 2, code=3)
    assert report["status"].get("NOT_FOUND") == report["calls"] > 0


def test_fresh_connections(cli, front):
    report = load(cli, "--shape", 8, "--fresh-connections", "--rate", 20)
    assert len(set(front.peers("Reduce"))) == report["calls"] == 6


def test_failures_are_counted_never_retried_and_escaped(cli, front):
    front.tamper = lambda _, context: context.abort(grpc.StatusCode.UNAVAILABLE, "<script>x")
    report = load(cli, "--shape", 8, "--report", "report.html", code=3)
    assert report["status"] == {"UNAVAILABLE": len(front.peers("Reduce"))}
    assert (report["error_rate"], report["latency_ms"]["p99"]) == (1, None)
    page = (cli.directory / "report.html").read_text()
    assert "&lt;script&gt;x" in page
    assert "<script" not in page


def test_an_open_loop_counts_latency_from_when_a_call_was_due(cli, front):
    front.tamper = lambda *_: time.sleep(0.1)
    report = load(cli, "--shape", 8, "--concurrency", 1, "--rate", 100)
    # Thirty calls are due within 0.3 s, and the one caller gets through ten a second at most.
    assert report["calls"] + report["unsent"] == 30
    assert report["unsent"] >= 17
    assert report["latency_ms"]["max"] >= 90 * report["calls"]


def test_a_mix_keeps_its_weights_and_thresholds_set_the_exit_code(cli):
    mix = ("--shape", 8, "--rate", 333, "--workload=weight=3", "--workload=timeout=1ns")
    report = load(cli, *mix, "--max-error-rate", "30%")
    patient, hasty = report["workloads"]
    assert patient["status"] == {"OK": pytest.approx(75, abs=2)}
    assert hasty["status"] == {"DEADLINE_EXCEEDED": pytest.approx(25, abs=2)}
    assert "error rate" in load(cli, *mix, "--max-error-rate", 0.2, code=3)["failures"][0]
    assert "timed out" in load(cli, *mix, "--max-p99", "1m", code=3)["failures"][0]
    assert "p99 is" in load(cli, "--shape", 8, "--max-p99", "1us", code=3)["failures"][0]
    assert load(cli, "--shape", 8, "--max-p99", "1m")["failures"] == []


def test_a_part_of_a_mix_that_never_ends_ok_does_not_pass(cli, front):
    def refuse_max(reply, context):
        if reply.outputs[0].op != 1:  # OP_SUM
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "too large")

    front.tamper = refuse_max
    mix = ("--shape", 8, "--rate", 100, "--report", "report.html", "--workload=op=sum")
    page = cli.directory / "report.html"
    refused = load(cli, *mix, "--workload=op=max", code=3)
    assert refused["failures"] == ["none of the 15 calls of workload 2 ended OK"]
    assert "Passed" not in page.read_text().partition("</style>")[2]
    # A part with a timeout of its own is there to give up, but it has checked nothing.
    assert load(cli, *mix, "--workload=timeout=1ns")["verdict"] == "Partial"
    assert "workload 2 is unchecked" in page.read_text()
    assert load(cli, *mix)["verdict"] == "Passed"


def test_reports_give_the_date_the_versions_and_the_command_without_its_token(cli):
    flags = ("--duration=0.2s", "--warmup=0", "--workload", "shape=8 op=max", "--report=r.html")
    before = datetime.now(UTC).replace(microsecond=0)
    report = json.loads(cli("load", *flags, "--token", "hush", "--json"))
    assert before <= datetime.fromisoformat(report["date"]) <= datetime.now(UTC)
    version = cli("--version")
    assert f"tenfold {report['version']}" == f"tenfold {report['server_version']}" == version
    assert shlex.split(report["command"]) == ["tenfold", "load", *flags, "--json"]
    for text in (cli("load", *flags, "--token=hush"), (cli.directory / "r.html").read_text()):
        assert re.search(rf"\d{{4}}-\d\d-\d\dT[\d:]+Z, {version}, server ", text)
        assert shlex.join(["tenfold", "load", *flags]) in text
        assert "hush" not in text


def test_the_warm_up_is_not_counted(cli, front):
    report = load(cli, "--shape", 8, "--rate", 20, warmup="1s")
    assert len(front.peers("Reduce")) == 26
    assert 6 <= report["calls"] < 26


def test_the_text_and_the_page(cli):
    text = cli(
        "load", "--duration", "0.3s", "--warmup", 0, "--shape", 256, "--report", "report.html"
    )
    assert re.search(r"throughput +[\d.]+ calls/s, [\d.]+ GB/s", text)
    assert re.search(r"p50 .* p99\.9 .*\n.* to .*#", text)
    page = (cli.directory / "report.html").read_text()
    assert page.count("<svg") == 3
    assert not re.search(r"src=|href=|url\(|nan|inf\b", page)


def test_an_interrupted_run_reports_and_cleans_up(cli, front):
    command = [BIN / "tenfold", "load", "--shape=8", "--input=stored", "--duration=1m", "--json"]
    with subprocess.Popen(
        [*command, "--warmup=0"], stdout=subprocess.PIPE, env=cli.environment
    ) as run:
        while len(front.peers("Reduce")) < 20 and run.poll() is None:
            time.sleep(0.01)
        run.send_signal(signal.SIGINT)
        report = json.loads(run.communicate(timeout=30)[0])
    assert list(report["status"]) == ["OK"]
    assert len(front.peers("Delete")) == 1


@pytest.mark.parametrize(
    ("flags", "code", "cause"),
    [
        ("--concurrency 0", 2, "from 1 to 4096"),
        ("--rate -1", 2, "above 0"),
        ("--duration 0", 2, "above 0"),
        ("--input mail", 2, "auto, unary, stream, stored"),
        ("--workload size=3", 2, "op, dtype, shape"),
        ("--max-error-rate 5", 2, "1%"),
        ("--batch 0", 2, "from 1 to 4096"),
        ("--input file", 1, "--data-root"),
        ("--input file --data-root . --dtype bfloat16", 1, "bfloat16"),
        ("--axis 2", 1, "axis 2 is out of range"),
        ("--shape 0", 1, "must have elements"),
        ("--shape 1000000,1000000,1000", 1, "memory"),
        ("--report absent/report.html", 1, "cannot write"),
    ],
)
def test_bad_flags(cli, flags, code, cause):
    assert cause in cli.error("load", *flags.split(), code=code)


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Site() as started:
        yield started


@pytest.fixture
def replay(cli, site, start_server, tmp_path):
    """Replays lines against a mount that has a.npy and b.npy."""
    for name in "ab":
        np.save(tmp_path / f"{name}.npy", np.ones((100, 10)))
    site.upload(tmp_path, "")
    server = start_server("--mount", f"web={site.url}")

    def flags(*lines):
        (tmp_path / "queries").write_text("\n".join(lines))
        return "--replay", "queries", "--server", server.address

    return flags


def test_a_file_of_queries_is_replayed_in_order(cli, site, replay):
    first = "tenfold reduce mean,p95 web:a.npy --axis 0 --slice '0:50, :' --remote"
    second = "sum web:b.npy --weights web:b.npy -o <b>.npy"
    flags = replay("# Monday", first, "", second, f"  {first}")
    site.requests.clear()
    report = load(cli, *flags, "--concurrency", 1, "--rate", 20, "--report", "load.html")
    assert report["verdict"] == "Passed"
    assert [(w["workload"], w["calls"]) for w in report["workloads"]] == [(first, 4), (second, 2)]
    runs = itertools.groupby(request.path for request in site.requests)
    assert [path[1] for path, _ in runs] == list("ababa")
    read = report["gigabytes_per_second"] * report["seconds"] * 1e9
    assert read == pytest.approx(sum(len(site.serve(request).body) for request in site.requests))
    assert "-o &lt;b&gt;.npy" in (cli.directory / "load.html").read_text()


def test_a_replayed_answer_that_changes_is_wrong(cli, site, replay, tmp_path):
    flags = replay("sum web:a.npy")
    np.save(tmp_path / "a.npy", np.zeros((100, 10)))
    calls = itertools.count()

    def change_after_the_first(request):
        # Only a call's first request names no version.
        if "If-Match" not in request.headers and next(calls) == 1:
            site.upload(tmp_path, "")
        return site.serve(request)

    site.answer = change_after_the_first
    report = load(cli, *flags, "--concurrency", 1, "--rate", 10, code=3)
    assert report["wrong_results"] == report["calls"] - 1 > 0


def test_a_bad_replay_says_where(cli, replay):
    def error(*flags):
        return cli.error("load", *flags, code=2)

    assert "queries: line 2" in error(*replay("sum web:a.npy", "summ web:a.npy"))
    assert "line 1: topk and -k" in error(*replay("topk web:a.npy"))
    assert "never closed" in error(*replay("sum 'web:a.npy"))
    assert "holds no query" in error(*replay("# nothing"))
    assert "other workload flags" in error(*replay("sum web:a.npy"), "--op", "max")
    report = load(cli, *replay("sum web:a.npy", "sum web:absent.npy"), "--rate", 10, code=3)
    assert "absent.npy" in report["first_errors"]["NOT_FOUND"]
