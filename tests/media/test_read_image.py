import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageFilter

from plica import InputError
from plica.media import find_flaw, limits, properties, read_image
from plica.synthetic.larynx import Larynx
from recordings import film

PICTURE = film()[30]
Turn = Image.Transpose
STORED_AS = {
    2: Turn.FLIP_LEFT_RIGHT,
    3: Turn.ROTATE_180,
    4: Turn.FLIP_TOP_BOTTOM,
    5: Turn.TRANSPOSE,
    6: Turn.ROTATE_90,
    7: Turn.TRANSVERSE,
    8: Turn.ROTATE_270,
}


def saved(pixels, format="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(np.asarray(pixels)).save(file, format, **options)
    return file.getvalue()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", STORED_AS)
def test_orientation(format, orientation, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    grey = Image.fromarray(PICTURE).convert("L")
    path = tmp_path / "still"
    path.write_bytes(saved(grey.transpose(STORED_AS[orientation]), format, exif=exif))
    assert np.abs(read_image(path).astype(int) - np.asarray(grey)[..., None]).mean() < 1
    assert properties(path, "image") == {"format": format.lower(), "width": 64, "height": 48}


@pytest.mark.parametrize(
    ("white", "dtype"), [(1023, "u2"), (4095, "u2"), (65535, "u2"), (4095, "i4"), (1, "f4")]
)
def test_deep_grey_is_scaled(white, dtype):
    ramp = np.linspace(0, 0.8, 64).reshape(8, 8)
    found = read_image(saved((ramp * white).astype(dtype), "TIFF"))
    assert np.abs(found[..., 0] - ramp * 255).max() < 1


def test_transparency_shows_black():
    pixels = np.array([[[255, 255, 255, 0], [200, 100, 0, 255]]], np.uint8)
    assert read_image(saved(pixels)).tolist() == [[[0, 0, 0], [200, 100, 0]]]


def test_crops_and_size():
    screen = np.pad(PICTURE, [(6, 10), (40, 8), (0, 0)])
    screen[4:14, 2:20] = 255  # a caption
    assert np.array_equal(read_image(saved(screen), crop="picture"), PICTURE)
    assert np.array_equal(read_image(saved(PICTURE), crop=0.25), PICTURE[12:36, 16:48])
    assert read_image(saved(screen), crop="picture", size=(20, 30)).shape == (20, 30, 3)
    assert read_image(saved(screen * 0), crop="picture").shape == screen.shape


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (saved(PICTURE, "JPEG")[:-60], "damaged"),
        (saved(PICTURE)[:-60], "damaged"),
        (saved(PICTURE, "EPS"), "not a still"),
        (saved(PICTURE, save_all=True, append_images=[Image.new("RGB", (64, 48))]), "animation"),
        (bytes(128) + b"DICM", "DICOM"),
    ],
    ids=range(6),
)
def test_refusals_name_the_file_and_leave_it_open(content, cause):
    file = io.BytesIO(content)
    file.name = "upload.png"
    with pytest.raises(InputError, match=rf"upload\.png: .*{cause}"):
        read_image(file)
    assert not file.closed


def test_paths_that_are_not_files(tmp_path):
    with pytest.raises(InputError, match=r"gone\.png: No such file"):
        read_image(tmp_path / "gone.png")
    with pytest.raises(InputError, match="not a file"):
        read_image(tmp_path)


def test_limits(monkeypatch):
    monkeypatch.setattr(limits, "IMAGE_PIXELS", 3000)
    with pytest.raises(InputError, match="limit of 3,000 pixels"):
        read_image(saved(PICTURE))
    monkeypatch.setitem(limits.BYTES, "image", 2**20)
    with pytest.raises(InputError, match="limit of 1 MiB"):
        read_image(bytes(2**21))


@pytest.mark.parametrize("size", [64, 400])
def test_flaws(size):
    frame = Larynx(np.random.default_rng(0)).draw(size, 0.7, 0.7, np.zeros(4))
    blurred = np.array(Image.fromarray(frame).filter(ImageFilter.GaussianBlur(size / 15)))
    glaring = (frame * 6.0).clip(0, 255).astype(np.uint8)
    for pixels, flaw in [
        (frame, None),
        (frame // 8, "dark"),
        (blurred, "blurred"),
        (glaring, "glare"),
    ]:
        assert find_flaw(pixels) == flaw
        assert find_flaw(np.pad(pixels, [(8, 8), (size // 2, 8), (0, 0)])) == flaw


def test_media_and_cohorts_do_not_need_torch():
    code = "import sys, plica.media, plica.synthetic; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
