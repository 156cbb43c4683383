"""Each thing that a user can demand is compared: a true certificate about anything else is an error.

No search runs here. `test_demands.py` and the trainer's tests pass the trainer's own certificates through these gates.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from onnx_models import Net
from outward.certificate.document import Certificate, digest
from outward.certificate.hashes import by_hash
from outward.claims.networks.neighbourhoods import Features
from outward.claims.networks.network import NetworkClaim
from outward.claims.networks.questions import Agreement, Monotone, OutputRange, Sides
from outward.demands import Demands, OwnFiles
from outward.errors import InputError
from outward.formats.model_files import ModelFiles
from outward.formats.onnx_file import read_model
from outward.formats.vnnlib import read_property
from outward.kernel.proof import replay
from outward.subject import for_default_sessions, require_subject
from outward.verdict import judge, replay_here
from queries import network, query, within
from small_claims import NOISY_DECAY, checked, dataset_claim, proved, refuted, system_claim

F = Fraction
IMAGES, LABELS = np.array([[10, 0], [2, 8], [6, 4], [5, 6], [9, 1]], "u1"), np.array([0, 1, 0, 1, 1])
SAMPLES = {"model": "m.onnx", "data": (IMAGES, LABELS), "eps": "0.1", "divisor": 10, "arithmetic": "real"}
FLOAT32 = {"arithmetic": "float32"}
UNIT = Sides((F(0), F(0)), (F(1), F(1)))
DECAY = 'states = ["x"]\ndrift = ["-x"]\ndiffusion = [["0.1"]]\n[region]\nx = [-1, 1]\n[claim]\nkind = "stability"\n'


def scaling(path, factor, shape=(1, 2)):
    net = Net(x=list(shape))
    net.add("Mul", "x", factor)
    return net.save(path)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scaling("m.onnx", 1.0)
    scaling("n.onnx", 2.0)


def assert_gate(certificate, demands, cause, verdict="holds"):
    """With no `cause`, the certificate passes."""
    report = checked(certificate, **demands)
    assert report.verdict == ("error" if cause else verdict) and cause in report.reason, report.reason


def samples(**changes):
    return dataset_claim(**{"refuted": [], "counterexamples": [], "model": read_model("m.onnx")} | changes)


def features(scales=(1, 1), lower=UNIT.lower, names=None):
    return {"features": Features(tuple(map(F, scales)), lower, (F(1), F(1)), names), "valid_range": None}


RADII = {"radii": np.array([0.25, 0.1]), "refuted_radii": np.zeros(0)}
REGRESSION = {"tolerance": F(9), "targets": np.zeros((5, 2)), "labels": np.zeros(5, "i4")}
OWN_RADII = {"features": {0: 0.1, 1: 0.2}, "eps": None}
ALONE = {"data": None, "divisor": None}


@pytest.mark.parametrize(
    ("stated", "demands", "cause"),
    [
        ({}, {}, ""),
        ({}, {"eps": None}, ""),
        ({}, {"model": None}, ""),
        ({}, ALONE, ""),
        ({}, ALONE | {"eps": "0.2"}, "the radius demanded: it has 0.1, not 0.2"),
        ({}, {"eps": "0.05"}, "the radius demanded"),
        ({}, {"eps": None, "norm": "l2"}, "the norm"),
        ({}, {"model": "n.onnx"}, "the model in n.onnx: they differ in tensors"),
        ({}, {"model": ["m.onnx", "m.onnx"]}, "about 1 models, not the 2"),
        ({}, {"arithmetic": None}, "the float32 arithmetic demanded, but real"),
        ({}, ALONE | {"arithmetic": None}, ""),
        ({}, {"divisor": None}, "the divisor"),
        ({}, {"valid_range": None}, "the range"),
        ({}, {"tolerance": 9}, "the tolerance"),
        ({}, {"frozen": "0"}, "only the demand has any"),
        ({}, {"classes": "1,0"}, "label of image 0"),
        ({}, {"data": (IMAGES[:4], LABELS[:4])}, "it has 5 images, and the data 4"),
        ({}, {"data": (IMAGES, [0, 1, 0, 1, 0])}, "label of image 4"),
        ({}, {"data": (IMAGES + np.uint8([[0, 0]] * 3 + [[0, 1]] * 2), LABELS)}, "pixels of image 3"),
        ({"images": IMAGES[:, :1]}, {}, "another size"),
        ({"norm": "l2"}, {}, "the norm"),
        ({"norm": "l2"}, {"norm": "l2"}, ""),
        (features(), {}, "only it has any"),
        (features(), ALONE, ""),
        (features((1, 0)), ALONE, "radii of their own"),
        (features((1, 0)), {"frozen": "1"}, ""),
        (features((1, 0)), {"frozen": "0"}, "their radii differ"),
        (features((1, 0), lower=(None, F(0))), {"frozen": "1"}, "their ranges differ"),
        (features((1, 0), names=("a", "b")), {"frozen": "1"}, "their names differ"),
        (features(("0.1", "0.2")) | {"radius": F(1)}, OWN_RADII | {"at_least": 0}, ""),
        (features(("0.1", "0.2")) | {"radius": F(0)}, OWN_RADII, "the radius demanded"),
        (RADII, {}, "add --at-least"),
        (RADII, {"eps": None}, ""),
        (REGRESSION, {}, "the tolerance"),
        (REGRESSION, {"tolerance": 9, "data": (IMAGES, np.zeros((5, 2)))}, ""),
        (REGRESSION, {"tolerance": 9, "data": (IMAGES, np.eye(5, 2))}, "targets of sample 0"),
        (REGRESSION, {"tolerance": 9}, "other targets"),
        (REGRESSION | {"targets": None}, {"tolerance": 9}, "other targets"),
    ],
)
def test_a_claim_about_samples(stated, demands, cause):
    claim = samples(**stated)
    assert_gate(Certificate(2, claim) if cause else proved(claim), SAMPLES | demands, cause)


def test_a_model_with_no_input_is_about_no_data():
    claim = samples(model=replace(read_model("m.onnx"), inputs=[]))
    assert_gate(Certificate(2, claim), SAMPLES | {"model": None}, "no input")


def test_two_models_near_samples_are_both_bound_and_need_no_labels():
    certificate, both = proved(samples(other_model=read_model("n.onnx"))), ["m.onnx", "n.onnx"]
    assert_gate(certificate, SAMPLES | {"model": both, "data": IMAGES}, "")
    assert_gate(certificate, SAMPLES | {"model": both[::-1]}, "the model in n.onnx")
    assert_gate(certificate, SAMPLES | {"model": None}, "give each with --model")
    assert_gate(replace(certificate, claim=by_hash(certificate.claim)), SAMPLES | {"model": both}, "")


@pytest.mark.parametrize(
    ("stated", "demands", "verdict", "certified"),
    [
        ({}, {"at_least": "0.4"}, "holds", 0.4),
        ({}, {"at_least": "0.40000000000000000001"}, "unproven", 0.4),
        ({}, {"at_least": 1}, "unproven", 0.4),
        ({"certified": [0, 1, 2]}, {"at_least": 0}, "unproven", 0.4),
        (RADII, {"at_least": "0.4"}, "holds", 0.4),
        (RADII, {"at_least": "0.2", "eps": "0.25"}, "holds", 0.2),
        (RADII, {"at_least": "0.2", "eps": F(1, 4) + F(1, 10**30)}, "unproven", 0),
    ],
)
def test_the_accuracy_demanded(stated, demands, verdict, certified):
    report = checked(proved(samples(**stated)), **SAMPLES | demands)
    assert (report.verdict, report.certified) == (verdict, certified)


@pytest.mark.parametrize(
    ("demands", "cause"),
    [
        ({"model": None}, "give --model and --data"),
        (ALONE, "give --model and --data"),
        ({"model": "n.onnx"}, "not about the model given"),
        ({"data": (IMAGES[::-1], LABELS)}, "not about the data given"),
        ({"data": (np.where(IMAGES, 1.0, np.inf), LABELS)}, "not finite"),
        ({}, ""),
    ],
)
def test_samples_by_hash(demands, cause):
    certificate = proved(samples())
    assert_gate(replace(certificate, claim=by_hash(certificate.claim)), SAMPLES | demands, cause)


def test_a_claim_by_hash_has_no_contents_of_its_own():
    whole, both = samples(other_model=read_model("n.onnx")), SAMPLES | {"model": ["m.onnx", "n.onnx"]}
    for key in ("images", "model", "other_model"):
        assert_gate(Certificate(2, replace(by_hash(whole), **{key: getattr(whole, key)})), both, "of its own")
    with pytest.raises(InputError, match="says nothing without"):
        judge(Certificate(2, by_hash(whole)))


def asking(question, *paths, shapes=None):
    first, *others = models = [read_model(path, shapes) for path in paths]
    return NetworkClaim(first, question.property(models), "real", other_models=tuple(others) or None, question=question)


def output_range(witnesses=False):
    return OutputRange(UNIT, (F(-1), F(-1)), (F(2), F(2)), np.zeros((2, 2, 2)) if witnesses else None)


NAMED = {"a": (0, 1), "b": (0, 1)}
BOX = {"model": "m.onnx", "box": (0, 1), "arithmetic": "real"}
RISING = Monotone(UNIT, 1, 0, True, F(1, 2), F(3))
RISE = {"increasing": 1, "output_index": 0, "step": 0.5, "tolerance": 3}


@pytest.mark.parametrize(
    ("question", "demands", "cause"),
    [
        (output_range(), {}, ""),
        (output_range(), {"bounds": (-1, 2)}, ""),
        (output_range(), {"bounds": (-2, 3)}, "they differ in lower, upper"),
        (output_range(), {"arithmetic": None}, "the float32 arithmetic"),
        (output_range(), {"box": "0:1,0:2"}, "it has each input in [0, 1]"),
        (output_range(), {"box": NAMED}, "other names"),
        (output_range(), {"box": None}, ""),
        (output_range(), RISE, "it answers the question `range`"),
        (output_range(True), {"bounds": (-1, 2)}, ""),
        (output_range(True), {"bounds": (-2, 3)}, ""),
        (output_range(True), {"bounds": "-1:2,0:2"}, "it has Y_1 in [-1, 2]"),
        (output_range(True), {"bounds": "-1:1,-1:2"}, "it has Y_0 in [-1, 2]"),
        (output_range(), {"bounds": "0:1,0:1,0:1"}, "2 outputs, not 3"),
        (output_range(), {"margin": 1}, "--margin means nothing for a range"),
        (RISING, RISE | {"arithmetic": None}, ""),
        (RISING, RISE | {"increasing": None, "decreasing": 1}, "they differ in increasing"),
        (RISING, RISE | {"increasing": 0}, "they differ in feature"),
        (RISING, RISE | {"output_index": 1}, "they differ in output"),
        (RISING, RISE | {"output_index": None}, "choose one of the 2 outputs"),
        (RISING, RISE | {"step": None, "tolerance": None}, "they differ in step, tolerance"),
        (replace(RISING, step=F(0), tolerance=F(0)), RISE | {"step": None, "tolerance": None}, ""),
        (replace(RISING, sides=replace(UNIT, names=("a", "b"))), RISE | {"increasing": "b", "box": NAMED}, ""),
        (output_range(), {"box": "0:1,0:1"}, ""),
        (output_range(), {"box": {"a": (0, 1)}}, "the box demanded"),
        (RISING, RISE | {"model": ["m.onnx"] * 2}, "about 1 models"),
        (RISING, RISE | {"bounds": (0, 1)}, "--bounds means nothing for monotonicity"),
    ],
)
def test_a_question_about_one_model(question, demands, cause):
    claim = asking(question, "m.onnx")
    assert_gate(Certificate(2, claim), BOX | demands, cause or "proofs, not 0")


def test_a_question_about_two_models():
    certificate = proved(asking(Agreement(UNIT, F(3)), "m.onnx", "n.onnx"))
    both = BOX | {"model": ["m.onnx", "n.onnx"], "tolerance": 3}
    assert_gate(certificate, both, "")
    assert_gate(certificate, both | {"margin": 0}, "")
    assert_gate(replace(certificate, claim=by_hash(certificate.claim)), both, "")
    assert_gate(certificate, {"model": both["model"]}, "")
    assert_gate(certificate, both | {"tolerance": None, "margin": 1}, "they differ in tolerance, margin")
    assert_gate(certificate, both | {"bounds": (0, 1)}, "--bounds means nothing for two models")
    assert_gate(certificate, both | {"model": ["m.onnx", "m.onnx"]}, "the model in m.onnx")


@pytest.mark.parametrize(
    ("box", "inputs"), [((0, 1), None), ("0:1,0:1,0:1", 3), ({"a": (0, 1)}, 1), ({"a": (0, 1), "b": (0, 1)}, 2)]
)
def test_a_box_fixes_a_dynamic_axis_unless_one_side_stands_for_all(box, inputs):
    own = Demands(model=scaling("open.onnx", 1.0, [1, "n"]), box=box).read()
    if inputs:
        assert own.box_models()[0].inputs[0].shape == [1, inputs]
    else:
        with pytest.raises(InputError, match="dynamic axes"):
            own.box_models()


def test_the_data_fix_a_dynamic_axis_and_else_the_claim_does():
    path = scaling("open.onnx", 1.0, [1, "n"])
    certificate = proved(samples(model=read_model(path, [[1, 2]])))
    assert_gate(certificate, {"model": path}, "")
    assert_gate(certificate, SAMPLES | {"model": path, "data": (np.zeros((5, 3)), LABELS)}, "they differ in inputs")


def specified(kind="real", level=3, path="q.vnnlib"):
    return query(Path(path), network(kind=kind, X=[2], Y=[2]), within("X", [2], 0.1, 1), f"(>= Y[0] {level})")


def test_each_kind_of_claim_meets_only_its_own_flags():
    Path("s.toml").write_text(DECAY + "alpha = 1")
    Path("other.toml").write_text(DECAY + "alpha = 2")
    claims = {
        "system": system_claim(NOISY_DECAY, "x**2", c="0.02", m="1/2"),
        "network": NetworkClaim(read_model("m.onnx"), read_property(specified()), "real"),
        "dataset": samples(),
        "question": asking(output_range(), "m.onnx"),
    }
    for demands, kinds in [
        ({"system": "s.toml"}, ["system"]),
        ({"spec": "q.vnnlib"}, ["network"]),
        ({"model": "m.onnx"}, ["network", "dataset", "question"]),
        ({"eps": "0.1"}, ["dataset"]),
        ({"data": (IMAGES, LABELS), "divisor": 10, "arithmetic": "real"}, ["dataset"]),
        (BOX, ["question"]),
        ({"arithmetic": "float32"}, []),
    ]:
        for kind, claim in claims.items():
            assert_gate(Certificate(2, claim), demands, "proofs, not 0" if kind in kinds else "it is not about")
    assert_gate(Certificate(2, claims["system"]), {"system": "other.toml"}, "they differ in claim.alpha")
    assert_gate(Certificate(2, claims["network"]), {"spec": specified(level=4)}, "they differ in cases")
    assert_gate(Certificate(2, claims["network"]), {"spec": specified("float32")}, "float32 arithmetic demanded")
    assert_gate(Certificate(2, claims["question"]), {"spec": specified()}, "it answers a question about a box")
    assert_gate(Certificate(2, claims["network"]), {"model": ["m.onnx"] * 2}, "there is one network")
    assert_gate(Certificate(2, claims["system"]), {"model": "m.onnx"}, "another kind of claim")
    assert_gate(Certificate(2, claims["network"]), {"model": ["m.onnx"] * 2, "spec": twins("")}, "about 1 models")
    undeclared = replace(claims["network"].property, input_shapes=(), output_shapes=())  # as in VNN-LIB 1.0
    assert_gate(proved(replace(claims["network"], property=undeclared)), {"model": "m.onnx"}, "")
    learned = replace(claims["system"].system, learned=object())
    with pytest.raises(InputError, match="a learned model"):
        require_subject(replace(claims["system"], system=learned), Demands(system="s.toml").read())
    assert_gate(Certificate(2, by_hash(claims["network"])), {"spec": specified()}, "without them; give --model")


def misread(level):
    """What format 1 made of a float32 query."""
    exact = replace(read_property(specified("float32", level), "real"), element_type="float32")
    return NetworkClaim(read_model("clip.onnx"), exact, "float32")


@pytest.fixture
def clip():
    net = Net(x=[1, 2])
    net.add("Clip", "x", 0.0, 0.7)
    return net.save("clip.onnx")


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize(("level", "cause"), [("0.8", ""), ("0.7", "float32 numbers and terms as exact")])
def test_a_misread_query_passes_only_if_its_proof_shows_what_the_query_means(clip, level, cause, remote):
    """The float32 nearest to 0.7, which is the largest output, is below 0.7."""
    certificate = proved(misread(level))
    with ThreadPoolExecutor(1) as pool:
        assert_gate(certificate, {"spec": "q.vnnlib", "executor": pool if remote else None}, cause)
    assert judge(certificate).digest == digest(certificate.claim)
    assert_gate(Certificate(1, certificate.claim), {"spec": specified("float32", 9)}, "they differ in cases")


def test_a_misread_query_that_is_not_decided_is_only_unproven(clip):
    assert_gate(refuted(misread("0.8"), input=[1, 1]), {"spec": "q.vnnlib"}, "", "unproven")
    assert_gate(proved(misread("0.8")), FLOAT32 | {"spec": specified(level="0.8")}, "they differ in element_type")
    assert_gate(refuted(misread("0.5"), input=[1, 1]), {"spec": "q.vnnlib"}, "", "violated")


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize(("level", "cause"), [("2.00001", ""), ("2.00000018", "default onnxruntime session")])
def test_format_1_meets_float32_only_if_its_proof_covers_default_sessions(level, cause, remote):
    """The sum has one rounding node by node, and two in a chain."""
    net = Net(x=[1, 2])
    net.add("Add", "x", 1.0)
    claim = NetworkClaim(read_model(net.save("sum.onnx")), read_property(specified(level=level)), "float32")
    certificate = proved(claim)
    assert checked(certificate, model="sum.onnx")
    assert for_default_sessions(claim, OwnFiles(Demands(arithmetic="float32"))) == {"runtime": "optimizing"}
    with ThreadPoolExecutor(1) as pool:
        assert_gate(certificate, {"arithmetic": "float32", "executor": pool if remote else None}, cause)
    assert_gate(
        refuted(replace(claim, property=read_property(specified(level=1))), input=[1, 1]), FLOAT32, "", "violated"
    )
    named = replace(claim.property, networks=claim.property.declared_networks())
    assert_gate(Certificate(2, replace(claim, property=named)), FLOAT32, "leaves out")
    assert_gate(refuted(claim, input=[0, 0]), {"arithmetic": "float32"}, "", "unproven")
    assert_gate(replace(certificate, claim=replace(claim, pooled=True)), {"arithmetic": "float32"}, "leaves out")


def restatements_sent(certificate, **demands):
    sent = []

    class Recording(ThreadPoolExecutor):
        def submit(self, work, *arguments):
            sent.append(sorted(arguments[-1]))
            return super().submit(work, *arguments)

    with Recording(1) as pool:
        checked(certificate, executor=pool, **demands)
    return sent


def test_every_replay_runs_on_the_workers(clip):
    assert restatements_sent(proved(misread("0.8")), spec="q.vnnlib") == [[], ["property"], ["property", "runtime"]]
    assert restatements_sent(proved(misread("0.5")), spec="q.vnnlib") == [[]]  # it is not proved as it stands
    Path("q.vnnlib").write_text(specified("float32").read_text().replace("0.1", "0.5"))  # both meanings are one
    claim = NetworkClaim(read_model(clip), read_property("q.vnnlib"), "float32", "optimizing")
    assert restatements_sent(proved(claim), spec="q.vnnlib") == [[]]


def test_a_report_has_the_digest_of_the_claim_as_written_and_no_figure_of_another_obligation():
    certificate = proved(samples())
    named = replace(certificate, claim=by_hash(certificate.claim))
    assert checked(named, **SAMPLES).digest == digest(named.claim) != judge(certificate).digest
    flawed = samples(images=IMAGES[:1], labels=np.int32([0]), certified=[0], refuted=[0], counterexamples=[1, 0])
    assert checked(proved(flawed)).certified == 0
    assert checked(proved(samples(certified=[2]))).reason.endswith("is open")


def test_hashes_name_one_claim():
    claim = NetworkClaim(read_model("m.onnx"), read_property(specified()), "real")
    own = Demands(model="m.onnx", data=IMAGES).read()
    assert digest(own.completed(by_hash(claim))) == digest(claim) and by_hash(claim).other_models is None


def test_the_models_say_which_agreement_is_asked():
    net = Net(x=[1, 2])
    labelling, plain = read_model(net.save("l.onnx", net.add("ArgMax", "x", axis=1), "x")), read_model("m.onnx")
    for models, tolerance, gap in [
        ([plain, plain], None, None),
        ([labelling, labelling], 1, None),
        ([labelling, labelling], None, F(1, 10**6)),
        ([plain, labelling], None, F(1, 10**6)),
    ]:
        assert Demands(tolerance=tolerance).question(UNIT, models) == Agreement(UNIT, tolerance, gap=gap)
    one_output = read_model(scaling("one.onnx", 1.0, [1]))
    assert Demands(increasing=0).question(Sides((F(0),), (F(1),)), [one_output]).output == 0
    assert Demands(increasing=0, arithmetic="float32").usual_arithmetic() == "float32"


def test_workers_replay_each_piece_once(monkeypatch):
    monkeypatch.setattr(replay, "WORK_UNIT", 2**40)
    certificate = proved(samples(batch=1, certified=[0, 1, 2]))
    pairs = list(zip(certificate.claim.obligations, certificate.proofs, strict=True))
    busy = [[tally.leaves > 0 for tally in replay_here(pairs, worker, 3)] for worker in range(3)]
    assert busy == np.eye(3, dtype=bool).tolist()


def twins(relation):
    declared = network("f", X=[2], Y=[2]) + network("g", "real", relation, U=[2], Y2=[2])
    return query(Path("q.vnnlib"), declared, within("X", [2], 0, 1), within("U", [2], 0, 1), "(>= Y2[0] 9)")


@pytest.mark.parametrize(
    ("equal", "models", "cause"),
    [
        (False, ["m.onnx", "n.onnx"], ""),
        (False, ["g=n.onnx", "f=m.onnx"], ""),
        (False, {"g": "m.onnx", "f": "n.onnx"}, "the model in n.onnx"),
        (False, ["m.onnx"], "give one for each of f, g"),
        (False, ["f=m.onnx"], "g needs a model"),
        (False, ["f=m.onnx", "n.onnx"], "n.onnx has no name"),
        (False, ["f=m.onnx", "g=n.onnx", "h=n.onnx"], "no network 'h'"),
        (False, ["f=m.onnx", "g=m.onnx", "g=n.onnx"], "given two models"),
        (False, [], "give a model"),
        (False, object(), "export it to ONNX first"),
        (True, ["m.onnx"], ""),
        (True, ["m.onnx", "m.onnx"], ""),
        (True, ["m.onnx", "n.onnx"], "g is equal-to f, but n.onnx is another model"),
    ],
)
@pytest.mark.parametrize("with_query", [False, True])
def test_each_network_of_a_query_is_bound(equal, models, cause, with_query):
    spec, others = twins("(equal-to f)" * equal), None if equal else (read_model("n.onnx"),)
    claim = NetworkClaim(read_model("m.onnx"), read_property(spec), "real", other_models=others)
    assert_gate(proved(claim), {"model": models, "spec": spec if with_query else None}, cause)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"name": "f"}, "two networks have one name"),
        *[({"equal_to": number}, "an earlier network") for number in (-1, 2)],
        ({"equal_to": 1}, "an earlier network"),
    ],
)
def test_malformed_networks_are_bound_to_nothing(change, cause):
    spec = read_property(twins("(equal-to f)"))
    spec = replace(spec, networks=(spec.networks[0], replace(spec.networks[1], **change)))
    assert_gate(Certificate(2, NetworkClaim(read_model("m.onnx"), spec, "real")), {"model": ["m.onnx"] * 2}, cause)


@pytest.mark.parametrize(
    ("demands", "cause"),
    [
        ({"arithmetic": "float16"}, "real or float32"),
        ({"norm": "l1", "eps": 1}, "linf or l2"),
        ({"norm": "l2"}, "--norm needs --data or --eps"),
        ({"divisor": 2}, "need --data"),
        ({"step": 1, **BOX}, "--step needs --increasing or --decreasing"),
        ({"box": (0, 1)}, "--box needs --model"),
        (BOX | {"spec": "q.vnnlib"}, "in place of --spec"),
        (BOX | {"eps": 1}, "in place of --data and --eps"),
        (BOX | {"increasing": 0, "decreasing": 0}, "not both"),
        (SAMPLES | {"at_least": "-0.1"}, "from 0 to 1"),
        (SAMPLES | {"at_least": "1.1"}, "from 0 to 1"),
        (SAMPLES | {"at_least": 0, "model": None, "eps": None}, "also needs --model, --eps"),
        (SAMPLES | {"at_least": 0, "eps": None, "features": {0: (0, 1)}}, "also needs --eps"),
        (SAMPLES | {"valid_range": "01"}, "a low and a high end"),
        (SAMPLES | {"valid_range": 1}, "a low and a high end"),
        (SAMPLES | {"valid_range": (0, 1, 2)}, "a low and a high end"),
    ],
)
def test_demands_that_bind_nothing_are_refused(demands, cause):
    with pytest.raises(InputError, match=cause):
        Demands(**demands).read()


def test_a_worker_gets_the_samples_and_not_their_source():
    np.savez("d.npz", x_test=IMAGES, y_test=LABELS)
    assert [Demands(data=data).read().demands.data for data in (None, "d.npz", IMAGES)] == [None, "d.npz", ()]


def test_a_twin_needs_the_model_of_the_network_that_it_equals():
    first, twin = read_property(twins("(equal-to f)")).networks
    networks = [replace(twin, name="h", equal_to=2), first, twin]
    with pytest.raises(InputError, match="is another model"):
        ModelFiles.read({"h": "m.onnx", "f": "m.onnx"}).for_networks(networks)


def test_a_system_with_no_controller_is_about_no_controllers_file():
    claim = system_claim(NOISY_DECAY | {"controls": [{"name": "u", "lower": "0", "upper": "1"}]}, "x**2")
    assert_gate(Certificate(2, claim), {"model": "m.onnx"}, "controller")
