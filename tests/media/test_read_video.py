import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from plica import InputError
from plica.media import decoding, limits, properties, read_video, stream_video
from plica.media.mp3 import encode_sound
from recordings import film, frame_numbers, tone, video_bytes

WITH_B_FRAMES = {"x264-params": "keyint=12:b-adapt=0:scenecut=0"}
ENCODINGS = {
    "h264": ("mp4", "h264", WITH_B_FRAMES),
    "open groups": ("mp4", "h264", {"x264-params": "keyint=12:open-gop=1:b-adapt=0:scenecut=0"}),
    "intra refresh": ("mp4", "h264", {"x264-params": "keyint=10:intra-refresh=1:bframes=0"}),
    "hevc": ("mp4", "hevc", {"x265-params": "keyint=12:log-level=none:pools=none"}),
    "b-frames in avi": ("avi", "h264", WITH_B_FRAMES),
    "mpeg4 in avi": ("avi", "mpeg4", {"bf": "2"}),
    "mjpeg": ("avi", "mjpeg", {}),
    "transport stream": ("mpegts", "h264", WITH_B_FRAMES),
    "program stream": ("vob", "mpeg2video", {"bf": "2"}),
    "webm": ("webm", "libvpx", {"g": "12"}),
    "wmv": ("asf", "wmv2", {}),
}


def encoded(name):
    container, codec, options = ENCODINGS[name]
    return video_bytes(film(), container, codec, **options)


@pytest.fixture(scope="module")
def clean():
    return encoded("h264")


@pytest.mark.parametrize("name", ENCODINGS)
def test_frames_are_spaced_by_time_and_skipping_changes_no_pixel(name):
    content = encoded(name)
    with av.open(io.BytesIO(content)) as container:
        assert sum(1 for _ in container.decode(video=0)) == 40
    times, every = zip(*stream_video(content), strict=True)
    assert times == pytest.approx(np.arange(40) / 25)
    assert frame_numbers(np.stack(every)) == list(range(40))
    for count in (1, 3, 7, 16):
        expected = [int((i + 0.5) * 40 / count) for i in range(count)]
        assert np.array_equal(read_video(content, count), np.stack(every)[expected])


@pytest.mark.parametrize("name", ["h264", "open groups", "hevc", "mjpeg", "transport stream"])
def test_usual_files_take_the_fast_way(name, monkeypatch):
    monkeypatch.delattr(decoding, "_in_order")
    assert frame_numbers(read_video(encoded(name), 5)) == [4, 12, 20, 28, 36]


@pytest.mark.parametrize("crop", ["none", "picture", 0.1])
def test_every_third_frame_of_a_triple_read_is_the_plain_read(crop):
    frames = np.pad(film(), [(0, 0), (8, 8), (16, 16), (0, 0)])
    frames[7, :, :] = 200  # a flash that only the triple read sees
    content = video_bytes(frames)
    settings = {"size": (20, 24), "crop": crop, "start": 0.1, "end": 1.5}
    plain = read_video(content, 4, **settings)
    assert plain.shape == (4, 20, 24, 3)
    assert np.array_equal(read_video(content, 12, **settings)[1::3], plain)


def test_the_picture_crop_survives_a_dark_start():
    frames = np.pad(film(), [(0, 0), (8, 8), (32, 16), (0, 0)])
    frames[:12] = 0
    clip = read_video(video_bytes(frames), 4, crop="picture")
    assert clip.shape[1:3] == pytest.approx((48, 64), abs=2)


def test_a_segment(clean):
    assert frame_numbers(read_video(clean, 2, start=0.8, end=1.2)) == [22, 27]
    assert frame_numbers(read_video(clean, 2, start=1.2, end=2)) == [32, 37]


@pytest.mark.parametrize(("start", "end"), [(2, None), (1, 0.5), (-1, 1), (0, 9), (np.nan, 1)])
def test_a_segment_outside_the_video_is_refused(clean, start, end):
    with pytest.raises(InputError, match=r"does not lie within its 1\.6 s"):
        read_video(clean, 4, start=start, end=end)


@pytest.mark.parametrize(("container", "codec"), [("mp4", "h264"), ("avi", "mjpeg")])
def test_a_frame_stays_until_the_next_is_due(container, codec):
    stamps = [*range(10), 20, 30, 39]
    content = video_bytes(film()[stamps], container, codec, stamps=stamps, bf="0")
    assert frame_numbers(read_video(content, 4)) == [5, 9, 20, 30]


def test_a_trimmed_mp4_hides_the_frames_before_its_start():
    content = video_bytes(film(), stamps=list(range(-10, 30)))
    assert frame_numbers(read_video(content, 3)) == [15, 25, 35]


def test_joined_streams_play_one_after_the_other_at_one_size():
    first = video_bytes(film()[:20], "mpegts")
    second = video_bytes(film(40, 96, 128)[20:], "mpegts")
    assert frame_numbers(read_video(first + second, 4, size=(48, 64))) == [5, 15, 25, 35]


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
def test_all_eight_orientations(turns, mirrored):
    shown = film(4)
    stored = np.rot90(shown[:, :, ::-1] if mirrored else shown, -turns, (1, 2))
    content = video_bytes(
        stored, setup=lambda s: s.set_display_rotation(90 * turns, hflip=mirrored)
    )
    assert np.abs(read_video(content, 4).astype(int) - shown).mean() < 4
    small = read_video(content, 4, size=(24, 32))
    assert np.abs(small.astype(int) - shown[:, ::2, ::2]).mean() < 6


def test_wide_pixels_are_made_square():
    def setup(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    assert read_video(video_bytes(film(4), setup=setup), 2).shape == (2, 48, 96, 3)


@pytest.mark.parametrize(("order", "first"), [("tff", 0), ("bff", 1)])
def test_interlaced_frames_show_their_first_field(order, first):
    def flagged(frame):  # the encoder takes the order from each frame
        graph = av.filter.Graph()
        source = graph.add_buffer(template=frame, time_base=frame.time_base)
        graph.link_nodes(source, graph.add("setfield", order), graph.add("buffersink")).configure()
        graph.vpush(frame)
        return graph.vpull()

    frames = np.full((6, 64, 128, 3), 30, np.uint8)
    for index, frame in enumerate(frames):
        frame[first::2, 20 * index : 20 * index + 10] = 220
        frame[1 - first :: 2, 20 * index + 10 : 20 * index + 20] = 220
    content = video_bytes(frames, edit=flagged, **{"x264-params": f"{order}=1"})
    (frame,) = read_video(content, 1)
    bar, combed = frame[4:-4, 62:68], frame[4:-4, 72:78]
    assert (round(bar.mean() / 100), round(combed.mean() / 100)) == (2, 0)
    assert max(bar.std(), combed.std()) < 20


def test_the_frame_rate_cap(clean):
    times, frames = zip(*stream_video(clean, max_fps=2, size=(24, 32)), strict=True)
    assert times == pytest.approx([0, 0.52, 1, 1.52])
    assert frame_numbers(np.stack(frames)) == [0, 13, 25, 38]


@pytest.mark.parametrize("name", ["h264", "mjpeg", "b-frames in avi", "webm", "wmv"])
@pytest.mark.parametrize("share", [0.1, 0.6, 0.9])
def test_half_copied_files_are_refused(name, share, tmp_path):
    container, codec, options = ENCODINGS[name]
    noise = np.random.default_rng(0).integers(256, size=(20, 48, 64, 3), dtype=np.uint8)
    content = video_bytes(noise, container, codec, **options)
    (tmp_path / "cut.avi").write_bytes(content[: int(share * len(content))])
    with pytest.raises(InputError, match=r"cut\.avi: .*cut short"):
        read_video(tmp_path / "cut.avi", 2)


def test_an_avi_whose_tail_was_never_written_is_refused():
    content = encoded("mjpeg")
    with pytest.raises(InputError, match="stops at frame"):
        read_video(content[: len(content) * 2 // 3].ljust(len(content), b"\0"), 2)


def test_stills_and_sound_are_not_video():
    still = io.BytesIO()
    Image.fromarray(film(1)[0]).save(still, "JPEG")
    for content, cause in [
        (still.getvalue(), "not video"),
        (video_bytes(film(1)), "fewer than two frames"),
        (encode_sound(tone()[None], 16000, "mp4"), "holds no video"),
    ]:
        with pytest.raises(InputError, match=cause):
            read_video(content, 2)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.ffconcat", "ffconcat version 1.0\nfile other.ts\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:1.6,\nother.ts\n#EXT-X-ENDLIST\n"),
    ],
)
def test_a_playlist_cannot_open_another_file(name, text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.ts").write_bytes(encoded("transport stream"))
    (tmp_path / name).write_text(text)
    with av.open(name) as unguarded:
        assert next(unguarded.decode(video=0)).width == 64
    with pytest.raises(InputError, match="not video"):
        read_video(name, 2)


@pytest.mark.parametrize(
    ("limit", "value"), [("VIDEO_PIXELS", 3000), ("VIDEO_SECONDS", 1), ("VIDEO_FRAMES", 39)]
)
def test_limits(clean, limit, value, monkeypatch):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match=f"limit of {value:,}"):
        read_video(clean, 2)


@pytest.mark.parametrize("name", ["h264", "mjpeg", "webm", "transport stream"])
def test_random_damage_gives_frames_or_an_input_error(name):
    content, rng = np.frombuffer(encoded(name), np.uint8), np.random.default_rng(0)
    for _ in range(25):
        damaged = content.copy()
        damaged[rng.integers(len(content), size=12)] = rng.integers(256, size=12)
        try:
            assert read_video(damaged.tobytes(), 4, size=(16, 16)).shape == (4, 16, 16, 3)
        except InputError as error:
            assert str(error).startswith("<data>: ")


def test_threads_read_the_same(clean):
    with ThreadPoolExecutor(4) as pool:
        clips = list(pool.map(lambda _: read_video(clean, 8, size=(16, 16)), range(12)))
    assert all(np.array_equal(clip, clips[0]) for clip in clips)


def test_properties(clean):
    assert properties(clean, "video") == {
        "format": "mp4",
        "codec": "h264",
        "duration": 1.6,
        "width": 64,
        "height": 48,
        "frame_rate": 25,
    }


@pytest.mark.long
def test_seventeen_seconds_of_1080p_are_read_in_bounded_memory(tmp_path):
    path = tmp_path / "long.avi"
    path.write_bytes(video_bytes([film(1, 1080, 1920)[0]] * 510, "avi", "mjpeg"))
    code = (
        "import sys, plica.media as media;"
        "assert len(media.read_video(sys.argv[1], 96, size=(224, 224), crop='picture')) == 96;"
        "assert sum(1 for _ in media.stream_video(sys.argv[1], max_fps=5)) == 102;"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    peak_kib = int(subprocess.check_output([sys.executable, "-c", code, path]))
    assert peak_kib < 250 * 1024  # all the frames would take 3,000 MiB
