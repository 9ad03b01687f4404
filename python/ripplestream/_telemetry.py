"""Turns off ONNX Runtime's telemetry and SVT-AV1's log. It is imported before the native module loads."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("SVT_LOG", "1")
