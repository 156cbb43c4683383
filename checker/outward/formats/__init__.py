"""Readers of the files that users bring: ONNX, VNN-LIB and TOML."""
