"""The meaning of each ONNX operator, as graph nodes. `table.py` names them."""
