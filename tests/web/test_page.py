"""The page, in Chromium. TENFOLD_SCREENSHOTS may name a folder to keep a picture from each test."""

import io
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from tests.support.browser import Browser
from tests.support.queries import HOSTILE
from tests.support.servers import ROOT, eventually

pytestmark = pytest.mark.skipif(
    not shutil.which("chromedriver"), reason="it needs chromium and chromedriver on the PATH"
)
RIGHT_ARROW = "\ue014"


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("browser")


@pytest.fixture(scope="module")
def chromium(downloads):
    with Browser(downloads) as started:
        yield started


@pytest.fixture
def browser(chromium, request):
    yield chromium
    if folder := os.environ.get("TENFOLD_SCREENSHOTS"):
        (Path(folder) / f"{request.node.name}.png").write_bytes(chromium.screenshot())
    assert [line for line in chromium.complaints() if "status of 40" not in line] == []


def follow(browser, *names):
    for name in names:
        browser.click(f"//ul[@id='entries']//a[text()='{name}']")


def choose(browser, axis, action):
    browser.click(f"//select[@aria-label='{axis}']/option[text()='{action}']")


def compute(browser, part_of_url):
    """Gives the path and the query of the URL that the page shows."""
    browser.click("//button[@id='run']")
    shown = f"//section[@aria-busy='false']//code[contains(., '{part_of_url}')]"
    return "/" + browser.text(shown).split("/", 3)[3]


def test_a_map_for_each_month_of_the_sample(browser, port):
    browser.visit(f"http://{port.address}/")
    follow(browser, "sample/", "monthly.nc", "t2m")
    choose(browser, "time", "group by month")
    url = compute(browser, "by=")
    assert (
        url == "/v1/reduce/sample/monthly.nc?name=t2m&op=mean&axis=time&by=time.month&skip_nan=true"
    )
    picture = "document.querySelector('image.map').getAttribute('href')"
    january = browser.evaluate(picture)
    browser.type("//input[@type='range']", RIGHT_ARROW * 6)
    assert browser.text("//output") == "7"
    assert browser.evaluate(picture) != january
    browser.click("//*[local-name()='rect'][@fill='transparent']")
    place, value = browser.text("//*[@id='readout']").split(": ")
    point = {name: float(label) for name, label in map(str.split, place.split(", "))}
    t2m = xr.load_dataarray(ROOT / "deploy/sample/monthly.nc")
    assert float(value) == pytest.approx(t2m[6::12].sel(point).mean().item(), rel=1e-6)


def test_a_regional_series_of_joined_files_and_its_download(browser, port, downloads):
    browser.visit(f"http://{port.address}/#era/years")
    assert browser.text("//a[text()='2001.nc']")
    browser.click("//button[text()='Join']")
    follow(browser, "t2m")
    browser.text("//select[@aria-label='time']")
    compute(browser, "axis=time")
    choose(browser, "time", "each month")
    choose(browser, "lat", "reduce")
    choose(browser, "lon", "pick one")
    for field, text in {"lat from": "35", "lat to": "70", "lon from": "12"}.items():
        browser.type(f"//input[@aria-label='{field}']", text)
    url = compute(browser, "weights=coslat")
    assert "by=time.monthly&sel=lat=35:70&sel=lon=~12" in url
    assert browser.text("//h3") == "mean of t2m, lon = 10 (K)"
    assert browser.evaluate("document.querySelector('.series').getAttribute('d')").count("L") == 26
    browser.click("//button[text()='.npy']")
    assert eventually((downloads / "tenfold.npy").exists)
    expected = np.load(io.BytesIO(port.body(f"{url}&format=npy")))
    np.testing.assert_array_equal(np.load(downloads / "tenfold.npy"), expected)
    # The address alone brings the form and the result back.
    browser.visit(browser.evaluate("location.href"))
    assert browser.text("//code[contains(., 'coslat')]").endswith(url)
    assert compute(browser, "coslat") == url


def test_names_from_files_stay_text(browser, port):
    browser.visit(f"http://{port.address}/#era")
    follow(browser, f"{HOSTILE} #?%.zarr", f"v{HOSTILE}")
    choose(browser, "@station", "keep")
    compute(browser, "/read/")
    assert browser.text("//h3") == f"values of v{HOSTILE} ({HOSTILE})"
    assert browser.evaluate("document.querySelectorAll('img').length") == 0


def test_an_error_is_shown(browser, port):
    browser.visit(f"http://{port.address}/#era/daily.zarr?name=t2m&op=max&axis=time&sel=lat=1:2")
    assert "nothing in that range" in browser.text("//*[@id='error'][text()]")


def test_it_asks_for_a_token(browser, start_server, era, tmp_path):
    (tmp_path / "tokens").write_text("t" * 20)
    flags = ("--mount", f"era={era}", "--token-file", tmp_path / "tokens")
    browser.visit(f"http://{start_server('--http-listen', '127.0.0.1:0', *flags).http_address}/")
    assert "needs a token" in browser.text("//*[@id='error'][text()]")
    browser.type("//input[@id='token']", "t" * 20 + "\n")
    follow(browser, "era/", "plain.npy")
    browser.text("//select[@aria-label='dim_1']")
    compute(browser, "axis=0,1")
    assert browser.text("//p[@class='number']") == "2.5"
