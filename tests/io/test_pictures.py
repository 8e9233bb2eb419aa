import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps
from scipy import ndimage

from srelm.io import load_dataset, read_pictures

GREY = np.kron([[0, 85, 170], [255, 170, 0]], np.ones((8, 8))).astype(np.uint8)


def save(picture, path, **settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture).save(
        path, **settings
    )
    return path


@pytest.fixture
def folder(tmp_path):
    save(GREY, tmp_path / "set" / "007" / "a.png")
    save(255 - GREY, tmp_path / "set" / "NA" / "deeper" / "b.BMP")
    return tmp_path / "set"


def test_subfolders_are_classes(folder, caplog):
    for stray in "notes.txt", "NA/Thumbs.db", "NA/._b.png":
        (folder / stray).write_text("stray")
    data = read_pictures(folder)
    assert (data.y.tolist(), data.image_shape, data.X.dtype) == (["007", "NA"], (16, 24), "uint8")
    np.testing.assert_array_equal(data.X, [GREY.ravel(), 255 - GREY.ravel()])
    assert "Thumbs.db', 'notes.txt'" in caplog.text
    assert data.ids["file"][0].endswith("a.png")


@pytest.mark.parametrize("parts", ["train Test", "training testing", "train val", "train test val"])
def test_train_and_test_folders_are_not_classes(tmp_path, parts):
    first, second, *unread = parts.split()
    for name in f"{first}/1", f"{first}/2", f"{second}/2", *(f"{part}/1" for part in unread):
        save(GREY, tmp_path / name / "a.png")
    train = read_pictures(tmp_path)
    assert (train.y.tolist(), read_pictures(tmp_path, like=train).y.tolist()) == ([1, 2], [2])


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6
    return np.rot90(GREY), {"exif": exif}


def with_alpha(ink, alpha):
    return np.dstack([np.full_like(GREY, ink)] * 3 + [alpha])


@pytest.mark.parametrize(
    ("name", "picture", "settings"),
    [
        ("colour.bmp", np.dstack([GREY] * 3), {}),
        ("palette.png", Image.fromarray(GREY).convert("RGB").quantize(4), {}),
        ("deep.png", GREY.astype(np.uint16) * 257, {}),
        ("black ink.png", with_alpha(0, 255 - GREY), {}),
        ("white ink.png", with_alpha(255, GREY), {}),
        ("keyed.png", np.where(GREY == 255, 7, GREY), {"transparency": 7}),
        ("photo.jpg", GREY, {"quality": 100}),
        ("print.jpg", Image.fromarray(GREY).convert("CMYK"), {"quality": 100}),
        ("misnamed.jpg", GREY, {"format": "PNG"}),
        ("turned.jpg", *turned()),
        ("turned.png", *turned()),
        ("turned.tif", *turned()),
        ("deep.tiff", GREY.astype(np.uint16) * 257, {}),
        ("shares.tif", GREY.astype(np.float32) / 255, {}),
        ("palette.gif", GREY, {}),
        ("lossless.webp", GREY, {"lossless": True}),
        ("malformed.jpg", GREY, {"exif": b"Exif\0\0nonsense", "quality": 100, "dpi": (72, 72)}),
        ("profile.png", GREY, {"icc_profile": bytes(2**21)}),
    ],
)
def test_every_form_gives_the_same_pixels(folder, tmp_path, name, picture, settings):
    data = read_pictures(save(picture, tmp_path / name, **settings), like=read_pictures(folder))
    np.testing.assert_allclose(data.X[0].astype(int), GREY.ravel(), atol=2)
    assert data.y is None


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_beside_a_faulty_tag(tmp_path, orientation):
    exif = Image.Exif()
    exif.update({0x0112: orientation, 0x010F: "abc"})
    with Image.open(save(GREY, tmp_path / "sound.png", exif=exif)) as picture:
        upright = np.asarray(ImageOps.exif_transpose(picture))
    faulty = exif.tobytes().replace(b"\x01\x0f", b"\x01\x1a")  # A resolution that is text.
    data = read_pictures(save(GREY, tmp_path / "one" / "a" / "a.png", exif=faulty).parents[1])
    np.testing.assert_array_equal(data.X.reshape(data.image_shape), upright)


def test_further_pages_are_noted(folder, tmp_path, caplog):
    pages = {"save_all": True, "append_images": [Image.fromarray(255 - GREY)]}
    data = read_pictures(save(GREY, tmp_path / "a.tif", **pages), like=read_pictures(folder))
    np.testing.assert_array_equal(data.X[0], GREY.ravel())
    assert "a.tif: it has several pages" in caplog.text


@pytest.mark.parametrize(("step", "white"), [(40, 256), (1365, 4095)])
def test_dim_pictures_of_16_bits_keep_their_values(tmp_path, step, white):
    dim = GREY.astype(np.uint16) // 85 * step
    paths = [save(dim // n, tmp_path / "set" / str(n) / "a.png") for n in (1, 2)]
    data = read_pictures(tmp_path / "set")
    np.testing.assert_array_equal(data.X, [dim.ravel(), dim.ravel() // 2])
    np.testing.assert_array_equal(read_pictures(paths[1], like=data).X, data.X[1:])
    shallow = read_pictures(save(GREY, tmp_path / "bytes.png"), like=data)
    np.testing.assert_allclose(shallow.X[0], GREY.ravel() / 255 * white)


def test_colour_and_size(folder):
    save(np.full((160, 240, 3), (200, 10, 30), np.uint8), folder / "red" / "a.png")
    data = read_pictures(folder)
    assert (data.image_shape, data.X[2, :3].tolist()) == ((16, 24, 3), [200, 10, 30])
    assert read_pictures(folder, image_shape=(4, 5)).X.shape == (3, 20)


def test_pictures_take_the_range_of_the_training_images(tmp_path, caplog):
    path = save(np.full((8, 8), 255, np.uint8), tmp_path / "a.png")
    assert read_pictures(path, like=load_dataset("digits")).X.tolist() == [[16] * 64]
    assert "the background is light" in caplog.text


def test_bad_pictures_are_named(folder):
    path = folder / "007" / "a.png"
    sound = path.read_bytes()

    def claiming(side):
        chunk = b"IHDR" + struct.pack(">II", side, side) + sound[24:29]
        return sound[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + sound[33:]

    for content, message in [
        (sound[:55], "damaged"),
        (b"<html>", "not a BMP.*unsupported"),
        (claiming(12_000), "more than 134,217,728 pixels"),
        (claiming(10**6), "more than 134,217,728 pixels"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=rf"a\.png: It .*{message}"):
            read_pictures(folder)


def seven(pen=4, size=(500, 400)):
    page = Image.new("L", size, 215)
    ImageDraw.Draw(page).line([(260, 90), (380, 90), (300, 290)], fill=40, width=pen)
    return np.asarray(page, dtype=float)


ROWS, COLUMNS = np.mgrid[-1:1:400j, -1:1:500j]
SCANS = {
    "thick pen": seven(20),
    "large page": seven(size=(1500, 1200)),
    "cropped": seven(20)[82:290, 260:384],
    "pencil": 130 + seven() / 2.5,
    "light on dark": 255 - seven(),
    "grain": seven() + np.random.default_rng(0).normal(0, 6, ROWS.shape),
    "dust": np.where(np.random.default_rng(0).random(ROWS.shape) < 2e-4, 30, seven()),
    "vignette": seven() * (1 - 0.3 * (ROWS**2 + COLUMNS**2)),
    "shadow": seven() * np.where(ROWS + COLUMNS > 0.3, 0.65, 1),
    "table's edge": np.where(COLUMNS < -0.8, 50, seven()),
    "frame": np.pad(seven(), 6),
}


@pytest.mark.parametrize("scan", SCANS)
def test_scans_take_mnists_form(tmp_path, scan):
    for label, grey in ("a", seven()), ("b", SCANS[scan]):
        save(grey.clip(0, 255).astype(np.uint8), tmp_path / label / "7.png")
    plain, digit = read_pictures(tmp_path, digit=True).X.reshape(2, 28, 28)
    assert np.ptp(np.flatnonzero((digit > 50).any(axis=1))) + 1 == 20
    np.testing.assert_allclose(ndimage.center_of_mass(digit), 14, atol=0.6)
    assert (np.median(digit), digit.max()) == (0, 255)
    assert np.corrcoef(plain.ravel(), digit.ravel())[0, 1] > 0.7


def test_blank_paper_is_no_digit(tmp_path):
    grain = np.random.default_rng(0).normal(200, 4, (90, 90))
    save(grain.astype(np.uint8), tmp_path / "a" / "blank.png")
    with pytest.raises(ValueError, match=r"blank\.png: No digit"):
        read_pictures(tmp_path, digit=True)
