"""The readers of models and of data, as `fuzzed_texts.py` has those of text."""

import gzip
import io
import zipfile
from dataclasses import replace
from functools import cache

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper
from PIL import Image

from outward.certificate.document import Certificate, digest
from outward.certificate.hashes import by_hash
from outward.claims.networks.classifiers import classifier
from outward.claims.networks.lowering import input_size, lower
from outward.claims.networks.network import NetworkClaim
from outward.demands import Demands
from outward.formats.labelled_images import as_model_inputs, model_for
from outward.formats.onnx_file import read_model
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph.builder import Graph
from outward.kernel.proof.points import bounds_on
from random_proofs import pick
from small_claims import dataset_claim, written
from soundness.damage import garble_message, garbled, garbled_bytes, garbled_table
from soundness.fuzzed_texts import check, write

HEADING = '<ir_version: 10, opset_import: ["" : 18, "ai.onnx.ml" : 3, "own" : 1]>'
CONVOLUTIONAL = """images (float[N, 1, 4, 4] x) => (float[N, 2] y)
<float[2, 1, 2, 2] w = {1, 2, 3, 4, 5, 6, 7, 8}, float[2] b = {1, 2}, int64[2] shape = {-1, 2}> {
    c = Conv<pads = [1, 1, 0, 0], strides = [2, 2], auto_pad = "NOTSET">(x, w, b)
    n = BatchNormalization<epsilon = 0.001>(c, b, b, b, b)
    p = MaxPool<kernel_shape = [2, 2]>(n)
    r = Reshape(p, shape)
    y = Softmax<axis = 1>(r)
}"""
NESTED = """nested (float[1, 2] x) => (float[1, 2] y) <bool yes = {1}> {
    h = Gemm<transB = 1>(x, outside, sparse)
    y = If(yes) <
        then_branch = first () => (float[1, 2] a) { a = own.Leaky<slope = 0.1>(h) },
        else_branch = second () => (float[1, 2] b) { two = Constant<value_float = 2.0>() b = Mul(h, two) }
    >
}
<domain: "own", opset_import: ["" : 18]>
Leaky <slope> (v) => (w) { w = LeakyRelu<alpha: float = @slope>(v) }"""
TABULAR = """table (float[N, 2] x) => (int64[N] label, float[N, 2] scores) {
    s = ai.onnx.ml.Scaler<offset = [1.0, 2.0], scale = [0.5, 0.25]>(x)
    label, scores = ai.onnx.ml.LinearClassifier<
        classlabels_ints = [3, 5], coefficients = [1.0, 2.0, -1.0, -2.0], intercepts = [0.5, -0.5],
        post_transform = "LOGISTIC"
    >(s)
}"""
SAMPLES = "id,age (years),dose,label\nfirst,31,0.5,0\nsecond,47.5,1e-2,1\nthird,52,-3,1\n"
FEATURES = "feature,radius,low,high,note\nage,0.5,0,120,in years\ndose,1/8,-5,5,\n"


@cache
def _models():
    models = [onnx.parser.parse_model(HEADING + text) for text in (CONVOLUTIONAL, NESTED, TABULAR)]
    graph, values = models[1].graph, numpy_helper.from_array(np.ones(1, "f4"), "sparse")
    graph.sparse_initializer.append(helper.make_sparse_tensor(values, numpy_helper.from_array(np.ones(1, "i8")), [2]))
    outside = graph.initializer.add(name="outside", data_type=1, dims=[2, 2], data_location=onnx.TensorProto.EXTERNAL)
    for key, value in {"location": "weights.bin", "offset": "4", "length": "16"}.items():
        outside.external_data.add(key=key, value=value)
    return models


def read_damaged_model(rng, folder, original):
    proto = onnx.ModelProto.FromString(original.SerializeToString())
    for _ in range(changes := pick(rng, 0, 1, 1, 1, 2, 3)):
        garble_message(rng, proto)
    data = proto.SerializeToString()
    (folder / "input.onnx").write_bytes(data if changes else garbled_bytes(rng, data))
    model = read_model(folder / "input.onnx")
    digest(model)
    graph, (arithmetic, runtime) = Graph(input_size(model)), pick(rng, ("real", None), ("float32", "optimizing"))
    output = lower(model, graph.input, arithmetic, runtime)
    if sum(node.size for node in graph.nodes) < 10**6:  # a larger one may rightly need more than the caps
        bounds_on(output, Interval(np.zeros((1, graph.input.size)), np.ones((1, graph.input.size))))
        classifier(model)


def onnx_file(rng, folder, number):
    (folder / "weights.bin").write_bytes(np.arange(5, dtype="f4").tobytes())
    read_damaged_model(rng, folder, pick(rng, *_models()))


@cache
def _operators():
    from node_cases import node_cases  # it takes seconds

    by_operator = {}
    for case in node_cases():
        if case.has_our_types() and sum(each.size for each in case.inputs) < 2000:
            by_operator.setdefault(case.op, []).append(case)
    return list(by_operator.values())


def onnx_operator(rng, folder, number):
    """ONNX's own test models, for each operator in turn."""
    case = pick(rng, *_operators()[number % len(_operators())])
    read_damaged_model(rng, folder, case.model(pick(rng, 1, 1, 2))[0])


@cache
def _first_two(inputs):
    """A model whose two outputs are its first two inputs."""
    text = f"""two (float[N, {inputs}] x) => (float[N, 2] y) <int64[2] first = {{0, 1}}> {{
        y = Gather<axis = 1>(x, first) }}"""
    return onnx.parser.parse_model(HEADING + text).SerializeToString()


def check_data(folder, inputs, **demands):
    """Makes a claim by hash from what is read, as `certify` does, and checks it against the same files."""
    (folder / "model.onnx").write_bytes(_first_two(inputs))
    own = Demands(**(demands := demands | {"model": folder / "model.onnx"})).read()
    model = model_for(own.model.files[0], own.data.images)
    read = {"images": as_model_inputs(own.data.images, model), "labels": own.labels(classifier(model))}
    read |= {"divisor": own.divisor(), **vars(own.changes), "arithmetic": "float32", "runtime": "optimizing"}
    claim = replace(dataset_claim([], [], [], model=model, **read), counterexamples=np.zeros((0, inputs)))
    check(written(Certificate(1, by_hash(claim)), folder / "certificate.json"), **demands)


def table_of_samples(rng, folder, number):
    check_data(folder, 2, data=write(rng, folder / "input.csv", garbled_table(rng, SAMPLES)), ignore="id", eps="0.1")


def table_of_features(rng, folder, number):
    (folder / "samples.csv").write_text(SAMPLES)
    features = write(rng, folder / "input.csv", garbled_table(rng, FEATURES))
    check_data(folder, 2, data=folder / "samples.csv", ignore="id", features=features, eps=pick(rng, None, None, 1))


def box(rng, folder, number):
    (folder / "model.onnx").write_bytes(_first_two(2))
    sides = write(rng, folder / "input.csv", garbled_table(rng, FEATURES))
    demands = Demands(model=folder / "model.onnx", box=pick(rng, sides, garbled(rng, "0:1,-2.5:1/3")), bounds="0:1")
    own = demands.read()
    question = demands.question(own.sides, models := own.box_models())
    claim = NetworkClaim(models[0], question.property(models), "float32", question=question)
    return claim.obligations, claim.words()


def odd_array(rng, array):
    kind = pick(rng, "f2", "f8", ">f4", "i1", "i8", "u8", "c8", "?", "U3", "S3", "M8[s]", "m8[s]", "V1", "f4,f4", "O")
    with_extreme = np.where(np.arange(array.size).reshape(array.shape) == 1, pick(rng, np.nan, 1e300, -1, 0.5), array)
    others = array[:0], array[..., :0], array[None], array[..., None], array.T, array.ravel()[0], with_extreme
    return pick(rng, array.astype(kind), array.astype(kind), pick(rng, *others), with_extreme)


def damaged_npz(rng, folder, **arrays):
    """The damage is to an array, to its header, or to the archive. Returns its path."""
    name, move, archive = pick(rng, *arrays), rng.integers(3), io.BytesIO()
    arrays[name] = odd_array(rng, arrays[name]) if move == 0 else arrays[name]
    with zipfile.ZipFile(
        archive, "w", pick(rng, zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA)
    ) as members:
        for key, array in arrays.items():
            np.save(member := io.BytesIO(), array)
            data = member.getvalue()
            if move == 1 and key == name:
                header, values = data[10:].split(b"\n", 1)
                header = garbled(rng, header.decode().strip()).encode("utf-8", "replace")[:60_000] + b"\n"
                data = data[:8] + len(header).to_bytes(2, "little") + header + values
            members.writestr(zipfile.ZipInfo(f"{key}.npy"), data, members.compression)
    (folder / "input.npz").write_bytes(garbled_bytes(rng, archive.getvalue()) if move == 2 else archive.getvalue())
    return folder / "input.npz"


def npz(rng, folder, number):
    path = damaged_npz(rng, folder, x_test=np.arange(8, dtype="u1").reshape(2, 1, 2, 2), y_test=np.arange(2))
    check_data(folder, 4, data=path, eps="0.1")


def idx(rng, folder, number):
    images = bytes([0, 0, 8, 3]) + np.array([2, 2, 2], ">u4").tobytes() + bytes(range(8))
    files = {"t10k-images-idx3-ubyte": images, "t10k-labels-idx1-ubyte": bytes([0, 0, 8, 1, 0, 0, 0, 2, 0, 1])}
    data = files.pop(name := pick(rng, *files))
    name, data = pick(rng, (name, data), (name, data), (f"{name}.gz", gzip.compress(data, mtime=0)))
    for each, content in (files | {name: garbled_bytes(rng, data)}).items():
        (folder / each).write_bytes(content)
    check_data(folder, 4, data=folder, eps="0.1")


def cifar(rng, folder, number):
    (folder / "test_batch.bin").write_bytes(garbled_bytes(rng, b"\0" + rng.bytes(3072) + b"\1" + rng.bytes(3072)))
    check_data(folder, 3072, data=folder, eps="0.1")


def image_folder(rng, folder, number):
    suffix = pick(rng, "png", "png", "jpeg", "bmp", "tiff", "webp", "ppm")
    for name in rng.permutation(["cats", "dogs"]):
        (path := folder / "pictures" / name / f"input.{suffix}").parent.mkdir(parents=True)
        picture = Image.fromarray(rng.integers(256, size=(2, 2, 3), dtype="u1"))
        picture.save(path)
    if suffix in ("png", "tiff"):
        picture.convert(pick(rng, "RGB", "RGBA", "P", "L", "1")).save(path)
    path.write_bytes(garbled_bytes(rng, path.read_bytes()))
    check_data(folder, 12, data=folder / "pictures", eps="0.1")


READERS = [onnx_file, onnx_operator, table_of_samples, table_of_features, box, npz, idx, cifar, image_folder]
