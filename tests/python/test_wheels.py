"""The two wheels, installed outside the checkout and away from the build's libraries."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import tifffile
import zarr
from astropy.io import fits

import tenfold
from tests.python.test_damaged_hdf5 import descendants
from tests.python.test_package import PYTHON_BLOCK
from tests.python.test_processes import USE_THE_OTHERS
from tests.support.servers import ROOT, Server
from tests.support.wheels import Installation, git_url

VALUES = np.float64([1e100, 3, -1e100, 4])
ENGINE_FOLDER = "#subdirectory=client/python/engine"
SYSTEM_LIBRARY = re.compile(
    r"/(usr/)?lib.*/(ld-linux.*|lib(c|dl|gcc_s|m|pthread|resolv|rt))\.so\.\d"
)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    directory = tmp_path_factory.mktemp("stored")
    zarr.create_group(directory / "ours.zarr").create_array("x", data=VALUES, chunks=(3,))
    with netCDF4.Dataset(directory / "ours.nc", "w", format="NETCDF4") as file:
        file.createDimension("n", len(VALUES))
        file.createVariable("x", "f8", ["n"], zlib=True)[:] = VALUES
    tifffile.imwrite(directory / "ours.tif", np.full((16, 16), 128, "u1"), compression="jpeg")
    fits.CompImageHDU(np.full((4, 4), 3, "u2"), name="x").writeto(directory / "ours.fits")
    return directory


@pytest.fixture(scope="module")
def installed_server(installed, stored):
    with serve(installed, stored) as started:
        yield started


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return git_url(tmp_path_factory.mktemp("git") / "repository")


def serve(installation, data_root):
    program = installation.bin / "tenfold-server"
    return Server("--data-root", data_root, program=program, environment=installation.environment)


def run_the_readmes_example(installation, server):
    example = PYTHON_BLOCK.search((ROOT / "README.md").read_text())[1]
    installation.run("python", "-c", example.replace("127.0.0.1:50051", server.address))


def sums_of(name, installation, server, stored, array="x"):
    """From Python and from the CLI, each in its own process and on the server."""
    code = """if True:
        import sys, tenfold
        for c in (tenfold, tenfold.Client(sys.argv[1])):
            print(c.sum(c.open(sys.argv[2], sys.argv[3])))
    """
    cli = ("tenfold", "reduce", "sum", name, "--name", array)
    output = installation.run("python", "-c", code, server.address, name, array, cwd=stored)
    output += installation.run(*cli, cwd=stored)
    output += installation.run(*cli, "--remote", "--server", server.address)
    return list(map(float, output.split()))


def mapped_libraries(maps):
    return {Path(path) for path in re.findall(r" (/.*\.so[.\d]*)$", maps, re.MULTILINE)}


def foreign(libraries, installation):
    return {
        library
        for library in map(os.path.realpath, libraries)
        if not Path(library).is_relative_to(installation.directory)
        and not SYSTEM_LIBRARY.fullmatch(library)
    }


def test_the_wheels_have_one_version_and_portable_tags(wheels, installed):
    pure, engine = (wheel.stem.split("-") for wheel in wheels)
    assert pure == ["tenfold", tenfold.__version__, "py3", "none", "any"]
    assert engine[:4] == ["tenfold_engine", tenfold.__version__, "cp312", "abi3"]
    # RHEL 8 and its kin have glibc 2.28.
    assert min(map(int, re.findall(r"manylinux_2_(\d+)_", engine[4]))) <= 28
    for command in ("tenfold", "tenfold-server"):
        assert tenfold.__version__ in installed.run(command, "--version")


def test_the_readmes_example_runs(installed, installed_server):
    run_the_readmes_example(installed, installed_server)


@pytest.mark.parametrize("name", ["ours.zarr", "ours.nc"])
def test_the_module_the_cli_and_the_server_read(installed, installed_server, stored, name):
    assert sums_of(name, installed, installed_server, stored) == [7] * 4


def test_only_the_c_library_comes_from_outside_the_wheel(installed, installed_server):
    (package,) = installed.directory.glob("lib/python*.*/site-packages/tenfold_engine")
    binaries = [*package.glob("*.so"), *package.glob("bin/*")]
    assert len(binaries) == 4
    listing = installed.run("ldd", *binaries)
    assert "not found" not in listing
    assert not foreign(re.findall(r"=> (.+) \(0x", listing), installed)

    headers = installed.run(
        "readelf", "-d", *binaries, *package.glob("lib/*"), PATH=os.environ["PATH"]
    )
    searched = set(re.findall(r"\(R(?:UN)?PATH\).*\[(.*)\]", headers))
    assert searched == {"$ORIGIN/.", "$ORIGIN/lib", "$ORIGIN/../lib"}

    served = mapped_libraries(Path(f"/proc/{installed_server.process.pid}/maps").read_text())
    assert any("jemalloc" in library.name for library in served)
    assert not foreign(served, installed)


def test_the_wheel_reads_images(installed, installed_server, stored):
    assert sums_of("ours.tif", installed, installed_server, stored, "image") == [128 * 256] * 4
    assert sums_of("ours.fits", installed, installed_server, stored) == [3 * 16] * 4
    assert list(installed.directory.glob("lib/*/site-packages/tenfold_engine/licenses/libtiff-*"))


def test_the_wheel_runs_its_own_hdf5_reader(installed, installed_server, stored):
    sums_of("ours.nc", installed, installed_server, stored)
    supervisor = descendants(installed_server.process.pid)[0]
    assert Path(f"/proc/{supervisor}/exe").resolve().is_relative_to(installed.directory)
    assert not foreign(mapped_libraries(Path(f"/proc/{supervisor}/maps").read_text()), installed)


def test_nothing_points_into_the_builds_environment(installed):
    """OpenSSL and libcurl have the paths of their settings and certificates built in."""
    cache = (ROOT / "build" / "CMakeCache.txt").read_bytes()
    prefix = re.search(rb"^TENFOLD_JEMALLOC:FILEPATH=(.*)/lib/", cache, re.MULTILINE)[1]
    (package,) = installed.directory.glob("lib/python*.*/site-packages/tenfold_engine")
    assert not [file.name for file in package.glob("lib/*") if prefix in file.read_bytes()]
    assert list(package.glob("licenses/openssl-*/SPDX"))


def test_the_module_maps_only_the_wheels_libraries(installed, stored):
    code = """if True:
        import json, pathlib, numpy, tenfold
        maps = pathlib.Path("/proc/self/maps")
        before = maps.read_text()
        import tenfold_engine
        print(json.dumps([before, maps.read_text(), tenfold.__file__]))
    """
    before, after, package = json.loads(installed.run("python", "-c", code))
    added = mapped_libraries(after) - mapped_libraries(before)
    assert any("blosc" in library.name for library in added)
    # The interpreter may have an unwinder of its own.
    added = {library for library in added if not library.name.startswith("libgcc_s")}
    assert not foreign(added | {package}, installed)


@pytest.mark.parametrize("order", [("engine", "others"), ("others", "engine")], ids="-".join)
def test_it_loads_before_or_after_other_libraries(installed, installed_server, stored, order):
    code = USE_THE_OTHERS + "".join(f"use_the_{side}()\n" for side in order * 2)
    expected = {"engine": "3000000.0 7.0", "others": "3 3 3 3 3 3"}
    output = installed.run("python", "-c", code, installed_server.address, stored)
    assert output.splitlines() == [expected[side] for side in order * 2]


def test_the_cli_ends_quietly_when_its_reader_has_gone(installed):
    reader, writer = os.pipe()
    os.close(reader)
    command = [installed.bin / "tenfold", "completions", "bash"]
    done = subprocess.run(command, stdout=writer, env=installed.environment, timeout=60)
    os.close(writer)
    assert done.returncode == -signal.SIGPIPE


def test_the_package_installs_from_a_git_url(repository, server, tmp_path):
    installation = Installation(tmp_path / "venv")
    installation.install(repository)
    code = """if True:
        import sys, tenfold
        print(tenfold.__file__, tenfold.Client(sys.argv[1]).sum([1e100, 1.0, -1e100]))
        assert not {"onnx", "dask"} & set(sys.modules)
        assert callable(tenfold.onnx.run_node)
    """
    location, total = installation.run("python", "-c", code, server.address).split()
    assert Path(location).is_relative_to(installation.directory)
    assert Path(location).with_name("py.typed").exists()
    assert total == "1.0"


def test_pip_finds_the_engine_at_a_git_url(repository):
    pip = "-m pip install --quiet --dry-run --no-index --no-build-isolation --report -"
    report = subprocess.check_output([sys.executable, *pip.split(), repository + ENGINE_FOLDER])
    (found,) = (item["metadata"] for item in json.loads(report)["install"])
    assert (found["name"], found["version"]) == ("tenfold-engine", tenfold.__version__)


@pytest.mark.skipif(
    "TENFOLD_TEST_SOURCE_INSTALL" not in os.environ,
    reason="compiles everything again; set TENFOLD_TEST_SOURCE_INSTALL to run it",
)
def test_the_engine_builds_from_a_git_url(repository, stored, tmp_path):
    installation = Installation(tmp_path / "venv")
    installation.install(repository, repository + ENGINE_FOLDER)
    with serve(installation, stored) as server:
        run_the_readmes_example(installation, server)
        for name in ("ours.zarr", "ours.nc"):
            assert sums_of(name, installation, server, stored) == [7] * 4
