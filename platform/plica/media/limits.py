"""Sizes past which a file is refused before it is decoded. All lie above what clinics record."""

BYTES = {"image": 512 * 2**20, "video": 64 * 2**30, "audio": 4 * 2**30}
IMAGE_PIXELS = 80_000_000
VIDEO_PIXELS = 8192 * 4320
VIDEO_SECONDS = 4 * 3600
VIDEO_FRAMES = 2_000_000
AUDIO_SECONDS = 3600
AUDIO_SAMPLES = AUDIO_SECONDS * 48_000 * 2
"""Over all channels: an hour of 48 kHz stereo."""
