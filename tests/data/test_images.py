import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from quantmill.errors import BadInput
from tests.data.sets import interface, labels, stacked, whole_set

MODEL = interface(x=["batch", 3, "height", "width"])
PIXELS = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
PICTURE = Image.fromarray(PIXELS)


def read(folder, model=MODEL, **image):
    return stacked(whole_set(folder, model, image=image), "x")[0]


def test_an_image_is_resized_cropped_and_normalised(tmp_path):
    PICTURE.save(tmp_path / "a.png")
    mean, std = [0.1, 0.2, 0.3], [0.5, 0.6, 0.7]
    resized = np.asarray(PICTURE.resize((15, 10), Image.Resampling.BILINEAR))
    expected = (resized[1:9, 3:11] / 255 - mean) / std
    found = read(tmp_path, resize=10, crop=8, mean=mean, std=std)
    np.testing.assert_allclose(found, expected.transpose(2, 0, 1), atol=1e-6)


def test_the_models_input_gives_layout_type_and_size(tmp_path):
    PICTURE.save(tmp_path / "a.png")
    found = read(tmp_path, interface(x=("uint8", [1, 20, 20, 3])), resize=20, channels="bgr")
    np.testing.assert_array_equal(found, PIXELS[:, 5:25, ::-1], strict=True)
    assert read(tmp_path, interface(x=[1, 1, 8, 6])).shape == (1, 8, 6)


@pytest.mark.parametrize(
    ("image", "name", "colour"),
    [
        (Image.new("L", (4, 4), 100), "a.png", [100] * 3),
        (Image.new("I;16", (4, 4), 100 * 257), "a.png", [100] * 3),
        (Image.new("RGBA", (4, 4), (10, 20, 30, 255)), "a.png", [10, 20, 30]),
        (Image.new("RGBA", (4, 4), (10, 20, 30, 0)), "a.png", [255] * 3),
        (Image.new("CMYK", (4, 4), (0, 255, 255, 0)), "a.JPG", [255, 0, 0]),
        (Image.new("RGB", (4, 4), (255, 0, 0)).convert("P"), "a.gif", [255, 0, 0]),
    ],
)
def test_every_mode_reads_as_it_looks(tmp_path, image, name, colour):
    image.save(tmp_path / name)
    np.testing.assert_allclose(read(tmp_path, scale=1)[:, 0, 0], colour, atol=2)


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # turn a quarter clockwise to view
    PICTURE.save(tmp_path / "a.png", exif=exif)
    np.testing.assert_array_equal(read(tmp_path, scale=1).transpose(1, 2, 0), np.rot90(PIXELS, -1))


@pytest.mark.parametrize(
    ("values", "name", "expected"),
    [
        ([0, 100, 255], "a.tiff", [0, 100, 255]),
        ([0, 100 * 257, 65535], "a.tiff", [0, 100, 255]),
        ([0, 100, 255], "a.pgm", [0, 0, 0]),  # a dark image of 16 bits
    ],
)
def test_32_bit_pixels_are_read_by_the_depth_they_need(tmp_path, values, name, expected):
    Image.fromarray(np.int32([values])).save(tmp_path / name)
    assert read(tmp_path, scale=1)[0, 0].tolist() == expected


@pytest.mark.parametrize("value", [-1, 65536])
def test_32_bit_pixels_of_unknown_range_are_refused(tmp_path, value):
    Image.fromarray(np.int32([[0, value]])).save(tmp_path / "a.tiff")
    with pytest.raises(BadInput, match=r"a\.tiff cannot be read: .* neither 8 nor 16 bits"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("folders", "classes", "expected"),
    [
        (["cat", "dog"], None, [0, 1]),
        (["cat", "dog"], ["Dog", "Cat"], [1, 0]),
        (["10", "2"], None, [10, 2]),
    ],
)
def test_subfolders_are_classes(tmp_path, folders, classes, expected):
    for name in [*folders, ".thumbnails"]:
        (tmp_path / name).mkdir()
        PICTURE.save(tmp_path / name / "a.png")
    assert labels(whole_set(tmp_path, MODEL, image={}, classes=classes)) == expected
    assert not whole_set(tmp_path, MODEL, image={}, label=False).labelled


def test_tables_name_images_or_hold_them(tmp_path):
    (tmp_path / "in").mkdir()
    PICTURE.save(tmp_path / "in/a.png")
    (tmp_path / "t.csv").write_text("Image\nin\\a.png\n")
    cell = {"bytes": (tmp_path / "in/a.png").read_bytes(), "path": "a.png"}
    pq.write_table(pa.table({"image": [cell]}), tmp_path / "t.parquet")
    np.savez(tmp_path / "t.npz", image=PIXELS[None])
    for name in ("t.csv", "t.parquet", "t.npz"):
        np.testing.assert_array_equal(read(tmp_path / name, scale=1), PIXELS.transpose(2, 0, 1))


def test_bad_images_are_refused_by_name(tmp_path):
    path = tmp_path / "a.png"
    PICTURE.save(path)
    with pytest.raises(BadInput, match=r"holds images.*data\.image"):
        whole_set(tmp_path, MODEL)
    with pytest.raises(BadInput, match="Add `scale: 1`"):
        read(tmp_path, mean=[124, 116, 104])
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(BadInput, match=r"a\.png cannot be read"):
        read(tmp_path)
    Image.new("1", (8100, 8000)).save(path)
    with pytest.raises(BadInput, match="8100 x 8000 pixels; the limit"):
        read(tmp_path)
    path.write_bytes(b"P5 20000 20000 255\n")
    with pytest.raises(BadInput, match="too many pixels; the limit is 64,000,000"):
        read(tmp_path)
    Image.new("1", (1, 60_000)).save(path)
    with pytest.raises(BadInput, match="once resized"):
        read(tmp_path, resize=256)
