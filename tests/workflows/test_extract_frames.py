import json

import numpy as np
import pytest
from PIL import Image, ImageFilter

from plica import InputError
from plica.data.table import read_table
from plica.media import read_image
from plica.synthetic.larynx import Larynx
from plica.workflows.frames import extract_frames
from recordings import video_bytes

GOOD = Larynx(np.random.default_rng(0)).draw(96, 0.9, 0.2, np.zeros(4))


@pytest.fixture
def clinic(tmp_path):
    blurred = np.array(Image.fromarray(GOOD).filter(ImageFilter.GaussianBlur(7)))
    scenes = np.stack([GOOD // 10, GOOD, blurred, np.full_like(GOOD, 255), GOOD])
    for folder, frames in {"a": scenes.repeat(5, axis=0), "b": scenes[:1].repeat(5, 0)}.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "exam.mp4").write_bytes(video_bytes(frames))
    (tmp_path / "videos.csv").write_text("subject;Clip;label\n007;a\\exam.mp4;None\n8;b/exam.mp4;x")
    return tmp_path


def test_informative_frames_keep_their_video_s_columns(clinic):
    manifest = extract_frames(clinic / "videos.csv", clinic / "out", column="clip", fps=5)
    table = read_table(manifest)
    assert table.drop(columns="path").to_dict("records") == [
        {"subject": "007", "label": "None", "video": "a\\exam.mp4", "time": time}
        for time in ("0.2000", "0.8000")
    ]
    for path in table["path"]:
        assert np.abs(read_image(clinic / "out" / path).astype(int) - GOOD).mean() < 5
    summary = json.loads((clinic / "out/summary.json").read_text())
    assert summary["dropped"] == {"dark": 2, "glare": 1, "blurred": 1}
    assert [video["kept"] for video in summary["videos"]] == [2, 0]


def test_bare_videos_get_no_invented_subject(clinic):
    table = read_table(extract_frames([clinic / "a/exam.mp4"] * 2, clinic / "out", fps=5))
    assert table["subject"].tolist() == [""] * 4
    assert table["path"].is_unique


def test_every_bad_video_is_listed(clinic):
    (clinic / "empty.mp4").touch()
    videos = [clinic / "gone.mp4", clinic / "a/exam.mp4", clinic / "empty.mp4"]
    with pytest.raises(InputError, match=r"(?s)2 of the videos.*gone\.mp4.*empty\.mp4"):
        extract_frames(videos, clinic / "out")
    assert not (clinic / "out/manifest.csv").exists()


def test_nothing_informative(clinic):
    with pytest.raises(InputError, match="No frame is informative: 1 dark"):
        extract_frames(clinic / "b/exam.mp4", clinic / "out")


def test_a_manifest_is_never_overwritten(clinic):
    (clinic / "manifest.csv").write_text("path\na/exam.mp4\n")
    with pytest.raises(InputError, match="already exists"):
        extract_frames(clinic / "manifest.csv", clinic)
