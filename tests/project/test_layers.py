"""The check on includes passes on this tree, and fails on one that points the wrong way."""

import shutil

import pytest

from scripts.check_layers import TOP_FOLDERS, wrong_includes
from tests.support.servers import ROOT


def test_this_tree_keeps_to_its_layers():
    assert list(wrong_includes(ROOT)) == []


@pytest.mark.parametrize(
    ("folder", "header"),
    [
        ("core/plan", '"tenfold/core/engine/reduce.h"'),
        ("core/simd", '"tenfold/core/plan/plan.h"'),
        ("server/methods", '"server/admission/budget.h"'),
        ("server/methods", "<grpcpp/grpcpp.h>"),
        ("client/cpp", '"tenfold/core/io/file.h"'),
    ],
)
def test_an_include_from_a_layer_that_is_not_linked_is_found(tmp_path, folder, header):
    for top in TOP_FOLDERS:
        shutil.copytree(ROOT / top, tmp_path / top)
    (tmp_path / folder / "wrong.cc").write_text(f"#include {header}\n")
    (fault,) = wrong_includes(tmp_path)
    assert fault.startswith(f"{folder}/wrong.cc: {header[1:-1]}")
