"""The page of `tenfold stats`, in Chromium. TENFOLD_SCREENSHOTS may name a folder for a picture."""

import os
import shutil
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from tests.client.conftest import Cli
from tests.support.browser import Browser

pytestmark = pytest.mark.skipif(
    not shutil.which("chromedriver"), reason="it needs chromium and chromedriver on the PATH"
)
MARKUP = '</title></script><img src=x onerror="document.title=1">&amp;'
SUSPECTS = ["layers.9.mlp.up.weight", "layers.2.attn.k.weight", "layers.6.mlp.down.weight"]


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("page"), np.random.default_rng(0)
    tensors = {MARKUP: np.arange(9)}
    for layer in range(12):
        for part in ("attn.q", "attn.k", "attn.v", "mlp.up", "mlp.down"):
            weights = rng.normal(0, 0.02 + layer / 400, (64, 256 if "mlp" in part else 64))
            tensors[f"layers.{layer}.{part}.weight"] = weights.astype(ml_dtypes.bfloat16)
        tensors[f"layers.{layer}.norm.weight"] = rng.normal(1, 0.1, 64).astype(np.float32)
    for name, value in zip(SUSPECTS, (np.nan, 3e30, -38), strict=True):
        tensors[name][3, 5] = value
    save_file(tensors, directory / "model.safetensors")
    Cli(directory)("stats", "model.safetensors", "--html", "page.html")
    with Browser(directory) as browser:
        yield browser, (directory / "page.html").as_uri()


@pytest.fixture
def page(opened):
    browser, url = opened
    browser.visit(url)
    yield browser
    assert browser.complaints() == []


def texts(page, selector):
    return page.evaluate(f"[...document.querySelectorAll('{selector}')].map(e => e.textContent)")


def shown(page, column=2):
    return texts(page, f"tbody tr:not([hidden]) td:nth-child({column})")


def test_suspects_lead_and_are_marked(page):
    assert shown(page)[:3] == texts(page, "#suspects a") == SUSPECTS
    assert sorted(texts(page, "#chart a:has(.mark) title")) == sorted(SUSPECTS)
    page.click("//*[@id='chart']//*[@class='rank'][.='3']")
    assert texts(page, "tr:target td.text") == SUSPECTS[2:]
    if folder := os.environ.get("TENFOLD_SCREENSHOTS"):
        page.evaluate("scrollTo(0, 0)")
        Path(folder, "page_stats.png").write_bytes(page.screenshot())


def test_the_table_sorts(page):
    page.click("//th/button[.='Min']")
    minima = list(map(float, shown(page, 6)))
    assert minima == sorted(minima, reverse=True)
    page.click("//th/button[.='Min']")
    assert shown(page)[0] == SUSPECTS[2]
    page.click("//th/button[.='Name']")
    layers = [int(name.split(".")[1]) for name in shown(page) if name != MARKUP]
    assert layers == sorted(layers)
    page.click("//th/button[.='Shape']")
    assert (shown(page, 3)[0], shown(page, 3)[-1]) == ("(64, 256)", "(9,)")


def test_the_table_filters(page):
    page.type("//input[@id='filter']", "MLP bfloat16")
    assert page.text("//*[@id='shown']") == "24 of 73"
    assert len(texts(page, "#chart a:not(.hidden)")) == 24
    page.click("//input[@id='only-suspects']")
    assert shown(page) == [SUSPECTS[0], SUSPECTS[2]]


def test_names_stay_text(page):
    assert MARKUP in shown(page)
    assert MARKUP in texts(page, "#chart title")
    assert page.evaluate("[document.title, document.images.length]") == ["model.safetensors", 0]
