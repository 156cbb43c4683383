"""In float32 a comparison at a point has an argument a few subnormals wide, and lines too steep for an ascent."""

import onnx

from onnx_models import Net
from outward_trainer import prove


def test_the_search_ends_with_a_verdict(tmp_path):
    net = Net(x=[1])
    net.add("Cast", net.add("Equal", "x", [0.0]), to=onnx.TensorProto.FLOAT)
    onnx.save(net.proto(), tmp_path / "m.onnx")
    (tmp_path / "q.vnnlib").write_text(
        "(declare-const X_0 Real)(declare-const Y_0 Real)(assert (<= 0 X_0 0))(assert (<= 0 Y_0 0.5))"
    )
    files = (tmp_path / name for name in ("m.onnx", "q.vnnlib", "c.json"))
    assert prove(*files, arithmetic="float32", timeout=4, jobs=1).verdict in ("holds", "unproven")
