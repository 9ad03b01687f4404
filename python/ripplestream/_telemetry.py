"""Turns off ONNX Runtime's telemetry. The package imports this before its native module loads."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
