"""Encoders for video."""

import warnings

# Raised on importing pytorchvideo, about helpers that plica never calls.
warnings.filterwarnings("ignore", "`torch.jit.script` is deprecated")
