"""TIFF files that tifffile wrote give the pixels and the axes that it reads."""

import os
import struct

import numpy as np
import pytest
import tifffile

import tenfold
from tests.support.images import assert_pixels, pick, random_pixels
from tests.support.servers import Server

DTYPES = ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8", "c8", "c16", "?"]
COMPRESSIONS = [None, "zlib", "deflate", "lzw", "zstd", "packbits", "lzma"]
STACK = np.arange(2 * 3 * 4 * 9 * 11, dtype="u2").reshape(2, 3, 4, 9, 11)


@pytest.fixture
def path(folder):
    return f"{folder.name}/a.tif"


def random_layout(rng, dtype):
    """A shape, and how tifffile is to store it."""
    pages = rng.integers(1, 4, rng.integers(3)).tolist()
    plane = [int(pick(rng, [1, 2, 17, 40, 75])) for _ in "yx"]
    planar = None if dtype.kind == "b" else pick(rng, [None, None, "contig", "separate"])
    samples = [int(rng.integers(2, 5))]
    shape = pages + {None: plane, "contig": plane + samples, "separate": samples + plane}[planar]
    options = {
        "photometric": "minisblack",
        "planarconfig": planar,
        "byteorder": pick(rng, "<>"),
        "bigtiff": rng.random() < 0.3,
        "compression": pick(rng, COMPRESSIONS),
    }
    if options["compression"] and (
        dtype.kind == "f" or (dtype.kind in "iu" and dtype.itemsize < 8)
    ):
        options["predictor"] = rng.random() < 0.6
    if rng.random() < 0.4:
        return shape, options | {"tile": (16 * pick(rng, [1, 2]), 16 * pick(rng, [1, 3]))}
    return shape, options | {"rowsperstrip": int(pick(rng, [1, 3, 16, 1000]))}


@pytest.mark.parametrize("seed", range(4))
def test_dtypes_layouts_and_codecs(client, folder, seed):
    rng = np.random.default_rng(seed)
    for number in range(40):
        dtype = np.dtype(pick(rng, DTYPES))
        shape, options = random_layout(rng, dtype)
        x, path = random_pixels(rng, shape, dtype), f"{folder.name}/{number}.tif"
        tifffile.imwrite(path, x, **options)
        print(dtype, shape, options)
        assert_pixels(client.open(path), x)


@pytest.mark.parametrize("compression", [None, "lzw", "zlib"])
@pytest.mark.parametrize("rows", [1, 7, 5000])
def test_pages_of_several_chunks(path, compression, rows):
    """LZW's table fills and starts again, with short strings and with very long ones."""
    x = np.random.default_rng(rows).integers(0, 40, (2, 701, 500), "u2")
    x[1, 100:] = 7
    with tifffile.TiffWriter(path) as file:
        for page in x:
            file.write(page, compression=compression, rowsperstrip=rows)
    t = tenfold.open(path)
    assert t.dims == ("page", "y", "x")
    assert_pixels(t, x)


@pytest.mark.parametrize("bits", [2, 4, 6, 10, 12, 14])
def test_packed_bits(path, bits):
    x = np.random.default_rng(bits).integers(0, 2**bits, (2, 13, 7), "u1" if bits < 8 else "u2")
    tifffile.imwrite(path, x, bitspersample=bits, rowsperstrip=5)
    assert_pixels(tenfold.open(path), x)


@pytest.mark.parametrize("layout", [{"tile": (32, 48)}, {"rowsperstrip": 16}])
@pytest.mark.parametrize(
    ("compression", "samples"), [("jpeg", ()), ("jpeg", (3,)), ("webp", (3,)), ("lerc", ())]
)
def test_codecs_of_libtiff(client, path, compression, samples, layout):
    x = np.random.default_rng(0).integers(0, 256, (2, 70, 90, *samples), "u1")
    photometric = "rgb" if samples else "minisblack"
    tifffile.imwrite(path, x, compression=compression, photometric=photometric, **layout)
    assert_pixels(client.open(path), tifffile.imread(path))


@pytest.mark.parametrize(
    ("kind", "axes"),
    [
        ({"ome": True}, "TZCYX"),
        ({"ome": True}, "CTZYX"),
        ({"imagej": True}, "TZCYX"),
        ({}, "ZTCYX"),
    ],
)
def test_pages_are_the_axes_that_the_file_names(client, path, kind, axes):
    tifffile.imwrite(path, STACK, photometric="minisblack", metadata={"axes": axes}, **kind)
    t = client.open(path)
    assert t.dims == tuple(axes.lower())
    assert_pixels(t, STACK)
    np.testing.assert_array_equal(client.max(t, "z"), STACK.max(axes.index("Z")))


@pytest.mark.parametrize("kind", [{"ome": True}, {"imagej": True}])
def test_axes_of_one_are_left_out_and_samples_are_kept(path, kind):
    x = STACK[:1, :, :1, :, :, None].astype("u1") + np.uint8([0, 1, 2])
    tifffile.imwrite(path, x, photometric="rgb", metadata={"axes": "TZCYXS"}, **kind)
    assert tenfold.open(path).dims == ("z", "y", "x", "sample")
    assert_pixels(tenfold.open(path), x[0, :, 0])


@pytest.mark.parametrize("kind", [{"imagej": True, "byteorder": ">"}, {}])
def test_a_stack_with_one_directory(path, kind):
    """ImageJ saves so past 4 GiB."""
    metadata = {"axes": "TZCYX"}
    tifffile.imwrite(
        path, STACK, photometric="minisblack", metadata=metadata, truncate=True, **kind
    )
    assert_pixels(tenfold.open(path), STACK)


def test_a_metamorph_stack(folder, path):
    planes = STACK[0, 0]
    tifffile.imwrite(path, planes[0], metadata=None, extratags=[(33629, 5, 4, [1] * 8, True)])
    with (folder / "a.tif").open("ab") as file:
        file.write(planes[1:].tobytes())
    assert_pixels(tenfold.open(path), planes)


def test_bits_that_fill_each_byte_from_the_lowest(folder, path):
    x = STACK[0, 0, 0] % 3 == 0
    tifffile.imwrite(path, x, metadata=None, extratags=[(265, 3, 1, 2, True)])
    data = (folder / "a.tif").read_bytes()
    other, fill_order = (struct.pack("<HHI", tag, 3, 1) for tag in (265, 266))
    (folder / "a.tif").write_bytes(data.replace(other, fill_order))
    assert (tifffile.imread(path) != x).any()
    assert_pixels(tenfold.open(path), tifffile.imread(path))


def test_a_frame_that_kept_the_description_of_its_stack(path):
    description = "ImageJ=1.54f\nimages=3\nslices=3\n"
    tifffile.imwrite(path, STACK[0, 0, 0], description=description, metadata=None)
    assert_pixels(tenfold.open(path), STACK[0, 0, 0])


def test_the_images_of_an_ome_file_without_their_pyramids(client, path):
    metadata = {"axes": "CYX", "Name": "well", "PhysicalSizeX": 0.25}
    metadata["Channel"] = {"Name": ["DAPI", "GFP"]}
    cells, label = STACK[:, 0, 0], STACK[0, 0, 0, :5]
    with tifffile.TiffWriter(path, ome=True) as file:
        file.write(cells, subifds=1, metadata=metadata)
        file.write(cells[:, ::2, ::2], subfiletype=1)
        file.write(label)
    images = client.open_all(path)
    assert {name: t.dims for name, t in images.items()} == {
        "image": ("c", "y", "x"),
        "image_1": ("y_1", "x"),
    }
    assert_pixels(images["image"], cells)
    assert_pixels(images["image_1"], label)
    attrs = images["image"].attrs
    assert (attrs["name"], attrs["PhysicalSizeX"]) == ("well", 0.25)
    assert list(attrs["channel_names"]) == ["DAPI", "GFP"]


def write_ome(path, pages, runs, uuid="a"):
    xml = (
        f'<OME UUID="{uuid}"><Image><Pixels DimensionOrder="XYZCT" SizeZ="3" SizeC="2" SizeT="1">'
        f"{runs}</Pixels></Image></OME>"
    )
    tifffile.imwrite(path, pages, photometric="minisblack", description=xml, metadata=None)


def test_ome_planes_in_any_order(path):
    x = STACK[:, :, 0]
    places = [(c, z) for z in (2, 0, 1) for c in (1, 0)]
    runs = [f'<TiffData IFD="{i}" FirstC="{c}" FirstZ="{z}"/>' for i, (c, z) in enumerate(places)]
    write_ome(path, np.stack([x[place] for place in places]), "".join(runs))
    assert_pixels(tenfold.open(path), x)


def test_an_ome_image_in_several_files_is_stacked(folder):
    x = STACK[:, :, 0]
    runs = [f'<TiffData FirstC="{c}" PlaneCount="3"><UUID>{c}</UUID></TiffData>' for c in (0, 1)]
    for c in (0, 1):
        write_ome(folder / f"{c}.ome.tif", x[c], "".join(runs), uuid=c)
    t = tenfold.open(f"{folder}/*.ome.tif", concat="c")
    assert t.dims == ("c", "z", "y", "x")
    assert_pixels(t, x)


def test_an_ome_image_that_was_not_finished_gives_its_pages(path):
    write_ome(path, STACK[0, 0], '<TiffData PlaneCount="6"/>')
    assert tenfold.open(path).dims == ("page", "y", "x")
    assert_pixels(tenfold.open(path), STACK[0, 0])


def test_unlike_pages_are_other_arrays_and_previews_are_none(path):
    planes = STACK[0, 0]
    with tifffile.TiffWriter(path) as file:
        for plane in planes:
            file.write(plane, metadata=None)
            file.write(plane[::2, ::2], subfiletype=1, metadata=None)
            file.write(plane.astype("f4"), metadata=None)
    images = tenfold.open_all(path)
    assert list(images) == ["image", "image_1"]
    assert_pixels(images["image"], planes)
    assert_pixels(images["image_1"], planes.astype("f4"))


def test_strips_that_lie_far_apart(folder, path):
    """As when a strip is written again, at the end of the file."""
    x = STACK[0, 0, 0]
    tifffile.imwrite(path, x, compression="zlib", rowsperstrip=2)
    with tifffile.TiffFile(path, mode="r+") as file:
        page, data = file.pages[0], (folder / "a.tif").read_bytes()
        offsets = list(page.dataoffsets)
        file.filehandle.seek(1 << 20)
        file.filehandle.write(data[offsets[1] : offsets[2]])
        offsets[1] = 1 << 20
        page.tags["StripOffsets"].overwrite(offsets)
    assert_pixels(tenfold.open(path), x)


def test_more_strips_than_a_header_keeps_the_places_of(site, folder, path):
    count = 300_000
    x = np.random.default_rng(0).integers(0, 256, (count, 1), "u1")
    tags = [(256, 1, 1), (257, 1, count), (258, 1, 8), (259, 1, 32773), (273, count, 8)]
    tags += [(278, 1, 1), (279, count, 8 + 4 * count)]
    data = b"II*\0" + struct.pack("<I", 8 + 10 * count)
    data += (8 + 8 * count + 2 * np.arange(count)).astype("<u4").tobytes()
    data += np.full(count, 2, "<u4").tobytes() + np.hstack([0 * x, x]).tobytes()
    data += struct.pack("<H", len(tags))
    data += b"".join(struct.pack("<HHII", tag, 4, n, value) for tag, n, value in tags) + bytes(4)
    (folder / "a.tif").write_bytes(data)
    site.put("/bucket/a.tif", data)
    assert_pixels(tenfold.open(path), x)
    assert_pixels(tenfold.open("s3://bucket/a.tif")[-5000:], x[-5000:])


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"compression": "jpeg2000"}, "JPEG 2000"),
        ({"compression": "png"}, "PNG"),
        ({"volumetric": True, "tile": (2, 16, 16)}, "ImageDepth"),
        ({"subfiletype": 1}, "previews"),
    ],
)
def test_what_is_not_read_is_named(client, path, options, named):
    tifffile.imwrite(path, STACK[:, 0, 0], **options)
    with pytest.raises(tenfold.Error, match=f"a.tif.*{named}.*not supported") as caught:
        client.open(path)
    assert caught.value.code == "UNIMPLEMENTED"


@pytest.mark.parametrize("compression", [None, "zlib", "lzw", "packbits", "jpeg"])
def test_a_file_that_is_cut_short_is_named(folder, compression):
    x = np.random.default_rng(0).integers(0, 256, (2, 40, 50), "u1")
    tifffile.imwrite(folder / "whole.tif", x, compression=compression, metadata=None)
    data = (folder / "whole.tif").read_bytes()
    for size in (6, 100, len(data) // 2, len(data) - 60):
        (folder / f"cut{size}.tif").write_bytes(data[:size])
        with pytest.raises(tenfold.Error, match=f"cut{size}.tif.*truncated") as caught:
            tenfold.open(folder / f"cut{size}.tif").read()
        assert caught.value.code == "DATA_LOSS"


@pytest.mark.parametrize("compression", ["zlib", "lzw", "zstd", "packbits", "jpeg", "lzma"])
def test_a_tile_that_is_cut_short_is_named(client, path, compression, capfd):
    x = np.random.default_rng(0).integers(0, 256, (64, 64), "u1")
    tifffile.imwrite(path, x, compression=compression, tile=(32, 32))
    with tifffile.TiffFile(path, mode="r+") as file:
        counts = file.pages[0].tags["TileByteCounts"]
        counts.overwrite([*counts.value[:3], counts.value[3] - 200])
    t = client.open(path)
    assert client.count(t[:32]) == 32 * 64
    with pytest.raises(tenfold.Error, match=r"chunk \(1, 1\) of 'image' in 'a.tif'") as caught:
        client.sum(t)
    assert caught.value.code == "DATA_LOSS"
    assert capfd.readouterr().err == ""


def test_pages_in_a_loop(folder, path):
    tifffile.imwrite(path, STACK[0, 0, 0])
    data = bytearray((folder / "a.tif").read_bytes())
    link = 10 + 12 * data[8]
    data[link : link + 4] = data[4:8]
    (folder / "a.tif").write_bytes(data)
    with pytest.raises(tenfold.Error, match=r"a\.tif.*loop"):
        tenfold.open(path)


def test_a_raw_read_does_not_take_the_header_for_pixels(path):
    tifffile.imwrite(path, STACK[0, 0, 0])
    with pytest.raises(ValueError, match="TIFF"):
        tenfold.open(path, dtype="u2", shape=(9, 11))


@pytest.mark.parametrize("own_uuid", [True, False])
def test_the_files_of_an_ome_image_are_joined_in_its_order(folder, own_uuid):
    """Micro-Manager's files know themselves only by name."""
    names, x = ["GFP", "DAPI"], STACK[:, :, 0]
    inside = "".join(f'<Channel Name="{name}"/>' for name in names) + "".join(
        f'<TiffData FirstC="{c}" PlaneCount="3"><UUID FileName="{name}.tif">{c}</UUID></TiffData>'
        for c, name in enumerate(names)
    )
    for c, name in enumerate(names):
        write_ome(folder / f"{name}.tif", x[c], inside, uuid=c if own_uuid else "")
    assert list(tenfold.open(folder / "DAPI.tif").attrs["channel_names"]) == ["DAPI"]
    assert_pixels(tenfold.open(f"{folder}/*.tif", concat="c"), x)


def test_the_slices_of_an_ome_image_are_joined_in_its_order(folder):
    x, parts = STACK[:, :, 0], {"b": [0, 1], "a": [2]}
    runs = "".join(
        f'<TiffData IFD="{i}" FirstC="{c}" FirstZ="{z}"><UUID>{name}</UUID></TiffData>'
        for name, slices in parts.items()
        for i, (c, z) in enumerate((c, z) for c in (0, 1) for z in slices)
    )
    for name, slices in parts.items():
        write_ome(folder / f"{name}.tif", x[:, slices].reshape(-1, 9, 11), runs, uuid=name)
        assert np.ravel(tenfold.open(folder / f"{name}.tif", "z").read()).tolist() == slices


def test_offsets_that_wrap_at_4_gib_are_refused(folder, path):
    """Zeiss's LSM files go on so, and their later planes would be read from the file's start."""
    tifffile.imwrite(path, STACK[0, 0], photometric="minisblack")
    os.truncate(path, 5 << 30)
    with pytest.raises(tenfold.Error, match=r"4 GiB.*not supported"):
        tenfold.open(path)
    (folder / "a.tif").unlink()


def test_a_server_is_charged_for_parsing_a_description(tmp_path):
    xml = f"<OME>{'<a/>x' * 3_000_000}</OME>"
    tifffile.imwrite(tmp_path / "a.tif", STACK[0, 0, 0], description=xml, metadata=None)
    with (
        Server("--data-root", tmp_path, "--memory-limit", "256MiB") as server,
        tenfold.Client(server.address) as client,
        pytest.raises(tenfold.ResourceExhaustedError),
    ):
        client.open("a.tif")


def test_a_small_file_has_a_small_header(folder, path):
    """All its pages point to one long table, each to another part of it."""
    data = b"II*\0" + struct.pack("<I", 70_008) + bytes(range(250)) * 280
    for page in range(100):
        tags = [(256, 4, 1, 1), (257, 4, 1, 1), (258, 4, 1, 8), (273, 4, 1, 8), (279, 4, 1, 1)]
        tags += [(tag, 1, 65536, 8 + page) for tag in (292, 293)]
        data += struct.pack("<H", 7) + b"".join(struct.pack("<HHII", *tag) for tag in tags)
        data += struct.pack("<I", len(data) + 4 if page < 99 else 0)
    (folder / "a.tif").write_bytes(data)
    with pytest.raises(tenfold.Error, match="a header of over 2 MiB"):
        tenfold.open(path)
