import io
import struct
import tracemalloc
import zlib

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps, TiffImagePlugin
from scipy import ndimage

from srelm import SRELMClassifier
from srelm.io import load_dataset, read_pictures
from srelm.io._pictures import read_greys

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


def test_subfolders_are_classes(folder, notices):
    for stray in "notes.txt", "NA/Thumbs.db", "NA/._b.png":
        (folder / stray).write_text("stray")
    data = read_pictures(folder)
    assert (data.y.tolist(), data.image_shape, data.X.dtype) == (["007", "NA"], (16, 24), "uint8")
    np.testing.assert_array_equal(data.X, [GREY.ravel(), 255 - GREY.ravel()])
    assert "Thumbs.db', 'notes.txt'" in "\n".join(notices)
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


@pytest.mark.parametrize("suffix", ["tif", "gif", "png", "webp"])
def test_every_page_has_its_row(folder, suffix):
    pages = [GREY, 255 - GREY, GREY[::-1]]
    rest = {"save_all": True, "append_images": list(map(Image.fromarray, pages[1:]))}
    path = save(GREY, folder / "007" / f"pages.{suffix}", lossless=True, **rest)
    train = read_pictures(folder)
    assert train.y.tolist() == ["007"] * 4 + ["NA"]
    data = read_pictures(path, like=train)
    np.testing.assert_array_equal(data.X, np.reshape(pages, (3, -1)))
    assert data.ids["file"].tolist() == [f"{path}#{number}" for number in (1, 2, 3)]
    assert [name for name, _ in read_greys(path)] == data.ids["file"].tolist()


def test_a_tiff_s_pages_may_differ_and_its_thumbnail_is_none(folder, tmp_path):
    thumbnail, large = Image.new("L", (3, 2)), Image.new("RGB", (48, 32), (9, 9, 9))
    # Given a path, the writer closes its file twice, which Python 3.13 and later report.
    with TiffImagePlugin.AppendingTiffWriter(content := io.BytesIO()) as file:
        for page, kind in (Image.fromarray(GREY), 0), (thumbnail, 1), (large, 2):
            page.save(file, "TIFF", tiffinfo={254: kind})
            file.newFrame()
    (path := tmp_path / "a.tif").write_bytes(content.getvalue())
    train = read_pictures(folder)
    assert read_pictures(path, like=train).X.tolist() == [GREY.ravel().tolist(), [9] * GREY.size]
    sound = path.read_bytes()
    for size in range(520, len(sound) - 20, 23):
        path.write_bytes(sound[:size])
        with pytest.raises(ValueError, match=r"a\.tif.*(damaged|unsupported)"):
            read_pictures(path, like=train)


@pytest.mark.parametrize("negative", [(255 - GREY) * np.uint16(257), np.float32(1 - GREY / 255)])
def test_a_tiff_in_which_white_is_zero(folder, tmp_path, negative):
    path = save(negative, tmp_path / "a.tif", tiffinfo={262: 0})
    np.testing.assert_array_equal(
        read_pictures(path, like=read_pictures(folder)).X[0], GREY.ravel()
    )
    np.testing.assert_array_equal(next(read_greys(path))[1], GREY)


def test_memory_follows_a_picture_of_16_bits(folder, tmp_path):
    deep = np.full((2000, 3000), 100 * 257, np.uint16)
    path, train = save(deep, tmp_path / "a.png", compress_level=1), read_pictures(folder)
    tracemalloc.start()
    data, (_, grey) = read_pictures(path, like=train), next(read_greys(path))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (data.X.min(), data.X.max(), grey.shape) == (100, 100, deep.shape)
    assert peak < 4 * deep.nbytes


def test_no_picture_is_skipped(folder):
    save(GREY, folder / "NA" / "no suffix", format="PNG")
    (folder / "about.pdf").touch()
    assert len(read_pictures(folder).X) == 3
    loose = save(GREY, folder / "loose.png")
    with pytest.raises(ValueError, match=r"in no class's subfolder: 'loose\.png'"):
        read_pictures(folder)
    loose.rename(folder / "NA" / "photo.HEIC").write_bytes(b"ftypheic")
    with pytest.raises(ValueError, match=r"not BMP.*photo\.HEIC"):
        read_pictures(folder)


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


def test_pictures_take_the_range_of_the_training_images(tmp_path):
    digits, square = load_dataset("digits"), np.pad(np.full((6, 6), 255, np.uint8), 1)
    path = save(square, tmp_path / "a.png")
    np.testing.assert_allclose(read_pictures(path, like=digits).X[0], square.ravel() / 255 * 16)
    with pytest.raises(ValueError, match=r"background is light"):
        read_pictures(save(255 - square, tmp_path / "b.png"), like=digits)


def test_a_model_of_bare_arrays_shows_its_range(tmp_path):
    X, path = np.random.default_rng(0).random((40, GREY.size)), save(GREY, tmp_path / "a.png")
    model = SRELMClassifier(n_hidden=8, hidden="gaussian", image_shape=GREY.shape, random_state=0)
    model.fit(X, np.arange(40) % 2)
    np.testing.assert_allclose(read_pictures(path, like=model).X[0], GREY.ravel() / 255)
    with pytest.raises(ValueError, match="unknown how they were scaled"):
        read_pictures(path, like=model.fit(X - 0.5, np.arange(40) % 2))


def test_arrays_in_other_units_are_refused(folder, tmp_path):
    train, path = read_pictures(folder), tmp_path / "a.npy"
    for scale in 1 / 255, 257:
        np.save(path, [GREY * float(scale)])
        with pytest.raises(ValueError, match="but the model's ran to 255"):
            read_pictures(path, like=train)
    for scale in 0, 0.2, 1.1:
        np.save(path, [GREY * scale])
        assert read_pictures(path, like=train).X.max() == 255 * scale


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
