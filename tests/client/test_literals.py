"""Literals as people type them."""

import json

import numpy as np
import pytest


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[[1,2],[3,4]]", [[1, 2], [3, 4]]),
        ("[[11]]", [[11]]),
        (" [ (1, 2,),\n\t(3, 4), ] ", [[1, 2], [3, 4]]),
        ("[[1 -2]\n [3  4]]", [[1, -2], [3, 4]]),
        ("-1,+2", [-1, 2]),
        ("(5)", 5),
        ("(5,)", [5]),
        ("-5", -5),
        ("-.5", -0.5),
        ("-inf", -np.inf),
        ("-1e-3", -0.001),
        ("[nan, NaN, Infinity, 1., 1E+2]", [np.nan, np.nan, np.inf, 1, 100]),
        ("[True, false]", [True, False]),
        ("[True, 2]", [1, 2]),
        ("1_000", 1000),
        ("[9007199254740993, -9223372036854775808]", [2**53 + 1, -(2**63)]),
        ("[18446744073709551615, 1]", np.array([2**64 - 1, 1], np.uint64)),
        ("[100000000000000000000, 0.5]", [1e20, 0.5]),
        ("[1+2j, (3 - 4j), -5j, 6]", [1 + 2j, 3 - 4j, -5j, 6]),
        ("[1. +2.j 3.-4.j]", [1 + 2j, 3 - 4j]),
        ("[]", []),
        ("[[],[]]", [[], []]),
    ],
)
def test_accepted(cli, text, expected):
    cli("reduce", "max", text, "--axis", "[]", "-o", "out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), np.array(expected), strict=True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[[1,2],[3]]", "ragged"),
        ("[1,[2]]", "ragged"),
        ("[1,2", "expected ']'"),
        ("[1,2)", "character 5"),
        ("[1]]", "character 4"),
        ("[1][2]", "character 4"),
        ("[1,,2]", "character 4"),
        ("", "expected a number"),
        ("[1;2]", "'1;2' is not"),
        ("[1,None]", "'None' is not"),
        ("[0x10]", "'0x10' is not"),
        ("[1-2]", "arithmetic"),
        ("[1 - 2]", "arithmetic"),
        ("[1,000]", "thousands"),
        ("[1,5 2,5]", "only some"),
        ("[1 2, 3]", "only some"),
        ("[1e999]", "too large"),
        ("[18446744073709551616]", "does not fit"),
        ("[-9223372036854775809]", "does not fit"),
        ("[18446744073709551615, -1]", "does not fit"),
        ("[9007199254740993, 0.5]", "would be rounded"),
        ("[" * 33 + "]" * 33, "32"),
        pytest.param("[" * 100_000, "32", id="deep"),
    ],
)
def test_refused(cli, text, cause):
    assert cause in cli.error("reduce", "sum", text)


def test_input_dtype(cli):
    reply = json.loads(cli("reduce", "max", "[0.1]", "--input-dtype", "float32", "--json"))
    assert reply["outputs"]["max"] == {"dtype": "float32", "values": float(np.float32(0.1))}
    for text, dtype in (("128", "int8"), ("1.5", "int64"), ("1e5", "float16"), ("1j", "float64")):
        assert f"does not fit {dtype}" in cli.error("reduce", "sum", text, "--input-dtype", dtype)


def test_a_file_wins_over_a_literal(cli):
    with (cli.directory / "-5").open("wb") as file:
        np.save(file, [3, 4])
    assert cli("reduce", "sum", "-5") == "7"
