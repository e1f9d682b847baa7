"""What a file says about itself, for finding equipment that gives the label away."""

from typing import Any

import av

from plica.media.container import audio_stream, open_container, video_stream
from plica.media.image import image_properties
from plica.media.source import Source, opened


def properties(source: Source, kind: str) -> dict[str, Any]:
    """Facts from the headers of an `image`, `video` or `audio` file. None where it has none.

    All kinds give `format`; pictures add `width` and `height`; video and audio add `codec` and
    `duration` (seconds); video adds `frame_rate`; audio adds `sample_rate` and `channels`.
    A video's size is the stored one, before any rotation.
    """
    if kind == "image":
        return image_properties(source)
    with opened(source, kind) as file, open_container(file, kind) as container:
        stream: av.VideoStream | av.AudioStream
        if kind == "video":
            stream = video_stream(container)
            rate = stream.average_rate or stream.guessed_rate
            own = {"width": stream.width, "height": stream.height, "frame_rate": _number(rate)}
        else:
            stream = audio_stream(container)
            own = {"sample_rate": stream.rate, "channels": stream.channels}
        if stream.duration and stream.time_base:
            duration = _number(stream.duration * stream.time_base)
        else:
            duration = _number((container.duration or 0) / av.time_base)
        family = container.format.name.split(",")[0]
        return {
            "format": "mp4" if family == "mov" else family,
            "codec": stream.codec_context.codec.canonical_name,
            "duration": duration,
            **own,
        }


def _number(value: Any) -> float | None:
    return float(value) if value else None
