"""Load a bundle, predict and explain."""

import os

# Unless told otherwise before it is imported, ONNX Runtime reports its use to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
