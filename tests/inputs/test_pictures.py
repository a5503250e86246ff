"""Deep, turned, large and damaged pictures."""

import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import manifoldgraphs as mg

pytestmark = pytest.mark.filterwarnings("ignore:Pictures are compared")

SHADES = np.array([0.1, 0.9, 0.15, 0.8, 0.2, 1.0])


def fit(pictures):
    return mg.KNNAffinity(1).fit(pictures)


def pixels(pictures):
    G = mg.knn_graph(pictures, 1)
    return np.array([G.nodes[row]["x"] for row in G])


def saved(pictures, folder, ending, **options):
    paths = [folder / f"{row}{ending}" for row in range(len(pictures))]
    for picture, path in zip(pictures, paths, strict=True):
        picture.save(path, **options)
    return paths


@pytest.mark.parametrize(
    ("dtype", "white", "ending"),
    [("u2", 65535, ".png"), ("u2", 4095, ".png"), ("f4", 1, ".tif"), ("f4", 2**-10, ".tif")],
)
def test_deep_pictures_keep_their_brightness(dtype, white, ending, tmp_path):
    arrays = [np.full((8, 8), shade * white).astype(dtype) for shade in SHADES]
    pictures = list(map(Image.fromarray, arrays))
    for given in arrays, pictures, saved(pictures, tmp_path, ending):
        column = np.fromiter(given, object)
        assert_allclose(pixels(column)[:, 0], SHADES, atol=0.005)
        assert fit(column).extend(column[2:3]).argmax() == 2  # A new one is not stretched alone.


def test_an_opened_picture_is_turned_as_its_path_is(tmp_path):
    upright = np.random.default_rng(0).integers(0, 256, (3, 12, 20), np.uint8)
    pictures = list(map(Image.fromarray, upright))
    exif = Image.Exif()
    exif[274] = 6
    on_side = [picture.transpose(Image.Transpose.ROTATE_90) for picture in pictures]
    paths = saved(on_side, tmp_path, ".png", exif=exif)
    opened = [Image.open(path) for path in paths]
    assert_allclose(pixels(paths), pixels(pictures))
    assert_allclose(pixels(opened), pixels(pictures))
    assert opened[0].size == (12, 20)


@pytest.mark.parametrize("ending", [".jpg", ".png"])
def test_a_large_picture_is_reduced_whatever_pillows_own_limit(ending, tmp_path, monkeypatch):
    small = Image.linear_gradient("L")
    paths = saved([small, small.resize((2501, 2003)), small.rotate(90)], tmp_path, ending)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    found = pixels(paths)
    assert_allclose(found[1], found[0], atol=0.01)
    assert Image.MAX_IMAGE_PIXELS == 1000


def with_huge_header(png):
    header = b"IHDR" + struct.pack(">II", 16_000, 16_000) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


@pytest.mark.parametrize(
    ("spoil", "damage"),
    [
        (lambda png: png[: len(png) // 2], "truncated"),
        (lambda png: b"", "empty"),
        (lambda png: b"<html>", "not a picture"),
        (with_huge_header, "too large.*250 megapixels"),
    ],
)
def test_a_damaged_picture_is_named_with_its_damage(spoil, damage, tmp_path):
    paths = saved([Image.radial_gradient("L")] * 3, tmp_path, ".png")
    paths[1].write_bytes(spoil(paths[1].read_bytes()))
    with pytest.raises(ValueError, match=rf"1\.png.*cannot be read: {damage}"):
        fit(paths)
