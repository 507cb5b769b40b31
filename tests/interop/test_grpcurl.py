"""grpcurl, which is given no protos and learns everything by reflection."""

import json
import subprocess

import pytest

REDUCE = "tenfold.v1.TenfoldService/Reduce"
TENSOR = {"dtype": "DTYPE_FLOAT32", "shape": [2, 3], "float_values": [1e8, 1, -1e8, 2, 3, 4]}


@pytest.fixture
def grpcurl(server, tmp_path):
    def call(*arguments, request=None):
        data = [] if request is None else ["-d", json.dumps(request)]
        command = ["grpcurl", "-plaintext", *data, server.address, *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)

    return call


def test_it_lists_the_services_and_methods(grpcurl):
    services = set(grpcurl("list").stdout.split())
    assert {"tenfold.v1.TenfoldService", "grpc.health.v1.Health"} <= services
    assert REDUCE.replace("/", ".") in grpcurl("list", "tenfold.v1.TenfoldService").stdout.split()


def test_it_reduces_a_json_tensor(grpcurl):
    spec = {"ops": ["OP_SUM", "OP_ARGMAX"], "axes": {"values": [1]}}
    reply = json.loads(grpcurl(REDUCE, request={"tensor": TENSOR, "spec": spec}).stdout)
    assert [output["values"] for output in reply["outputs"]] == [
        {"dtype": "DTYPE_FLOAT32", "shape": ["2"], "floatValues": [1, 9]},
        {"dtype": "DTYPE_INT64", "shape": ["2"], "intValues": ["0", "2"]},
    ]


def test_it_shows_an_error(grpcurl):
    spec = {"ops": ["OP_SUM"], "axes": {"values": [5]}}
    failed = grpcurl(REDUCE, request={"tensor": TENSOR, "spec": spec})
    assert failed.returncode != 0
    assert "InvalidArgument" in failed.stderr
    assert "axis 5 is out of range for rank 2" in failed.stderr
    assert '"field": "spec.axes[0]"' in failed.stderr


def test_it_sees_numbers_when_it_asks_for_typed_results(grpcurl):
    tensor = {"dtype": "DTYPE_UINT8", "shape": [3], "data": "AQID"}
    request = {"tensor": tensor, "spec": {"ops": ["OP_SUM"]}, "typed_results": True}
    reply = json.loads(grpcurl(REDUCE, request=request).stdout)
    assert reply["outputs"][0]["values"]["uintValues"] == ["6"]


@pytest.mark.parametrize("service", ["", "tenfold.v1.TenfoldService"])
def test_it_checks_health(grpcurl, service):
    reply = grpcurl("grpc.health.v1.Health/Check", request={"service": service})
    assert json.loads(reply.stdout) == {"status": "SERVING"}
