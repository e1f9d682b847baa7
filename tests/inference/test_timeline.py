import io
import json
import tracemalloc
from threading import Event

import numpy as np
import pytest
from PIL import Image

import plica
from making import tiny_bundle
from plica.cli import main
from plica.inference.timeline import timeline
from plica.media import read_image, stream_video
from recordings import video_bytes


@pytest.fixture(scope="module")
def predictor(cohorts, tmp_path_factory):
    return plica.load(tiny_bundle(tmp_path_factory.mktemp("frames"), cohorts("sulcus")))


@pytest.fixture(scope="module")
def frames(cohorts):
    return [read_image(path) for path in sorted(cohorts("sulcus").parent.glob("media/*"))[:60:5]]


def stills_of(video):
    files = []
    for _, frame in stream_video(video):
        Image.fromarray(frame).save(file := io.BytesIO(), "PNG")
        files.append(file.getvalue())
    return files


def risks(answer):
    return answer["tasks"]["diagnosis"]["probabilities"]


def test_each_frame_is_a_still_and_the_verdict_skips_dark_ones(predictor, frames):
    video = video_bytes([*frames[:9], *[np.zeros_like(frames[0])] * 2, *frames[9:]])
    answer, stills = predictor.predict(video), stills_of(video)

    assert [frame["time"] for frame in answer["timeline"]] == [n / 25 for n in range(14)]
    assert [frame["flaw"] for frame in answer["timeline"]] == [None] * 9 + ["dark"] * 2 + [None] * 3
    assert answer["frames"] == {"used": 12, "dark": 2, "glare": 0, "blurred": 0}
    for frame, still in zip(answer["timeline"], stills, strict=True):
        assert risks(frame) == pytest.approx(risks(predictor.predict(still)), abs=1e-6)
    verdict = predictor.predict(stills[:9] + stills[11:])
    assert risks(answer) == pytest.approx(risks(verdict), abs=1e-6)
    assert risks(answer) != pytest.approx(risks(predictor.predict(stills)), abs=1e-6)


@pytest.mark.parametrize(
    ("container", "codec"),
    [("mov", "h264"), ("avi", "mjpeg"), ("matroska", "h264"), ("mpegts", "h264"), ("asf", "wmv2")],
)
def test_a_video_is_known_by_its_content(predictor, frames, container, codec):
    assert len(predictor.predict(video_bytes(frames, container, codec))["timeline"]) == 12


def test_the_command_mixes_videos_stills_and_failures(predictor, frames, tmp_path, capsys):
    video = video_bytes(frames)
    contents = [video, stills_of(video)[0], video[:2000], video_bytes([frames[0] * 0] * 3)]
    paths = [tmp_path / str(at) for at in range(4)]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    with pytest.raises(SystemExit, match="2"):
        main(["predict", str(predictor.bundle.path), *map(str, paths)])
    whole, still, cut, dark = map(json.loads, capsys.readouterr().out.splitlines())
    assert whole == predictor.predict(video)
    assert "timeline" not in still
    assert "cut short" in cut["error"]
    assert "no frame is informative: 3 dark" in dark["error"]


def test_a_report_goes_with_every_frame(cohorts, frames, tmp_path):
    both = plica.load(tiny_bundle(tmp_path, cohorts("carcinoma"), "carcinoma"))
    video, report = video_bytes(frames[:3]), "A white plaque."
    expected = both.predict(frame=stills_of(video), report=report)
    assert risks(both.predict(video, report=report)) == pytest.approx(risks(expected), abs=1e-6)
    with pytest.raises(plica.InputError, match="'report' is missing"):
        both.predict(video)


def test_two_videos_are_not_one_case(predictor, frames):
    with pytest.raises(plica.InputError, match="with a video as 'frame'"):
        predictor.predict([video_bytes(frames)] * 2)


def test_an_abandoned_timeline_stops(predictor, frames):
    (abandoned := Event()).set()
    with pytest.raises(TimeoutError):
        timeline(predictor, predictor.read({"frame": video_bytes(frames)}), abandoned=abandoned)


@pytest.mark.slow
def test_frames_are_not_kept(predictor, frames):
    def peak(count):
        video = video_bytes([frames[0]] * count, preset="ultrafast")
        tracemalloc.start()
        predictor.predict(video)
        highest = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return highest

    decoded_frame = 32 * 32 * 3
    assert peak(420) - peak(20) < 400 * decoded_frame / 2
