"""Where onnxruntime's fusions of attention match layers that compute something else. See `session_faults.py`."""

from outward.claims.networks.dataflow import MOVES_AND_ARITHMETIC, Dataflow, Faults
from outward.claims.networks.model import Layer
from outward.claims.networks.operators.patterns import misread
from outward.claims.networks.operators.table import SUPPORTED

LAST_FUSED_OPSET = 15  # the fusions for BERT, DistilBERT and GPT-2 name versions of operators that end here or earlier
_CARRY_MASKS = MOVES_AND_ARITHMETIC | {"Not", "Where"}


def _fused_softmaxes(flow: Dataflow, reached: set[str]) -> list[Layer]:
    """Those that read one of some values, and that a fusion for old opsets may take."""
    is_old = flow.model.opset <= LAST_FUSED_OPSET
    return [layer for layer in flow.each("Softmax") if is_old and layer.inputs[0] in reached]


def _padding_masks(flow: Dataflow) -> Faults:
    """Fused attention cuts its mask to integers, and hides a score in its own way.

    It takes for a mask what a Sub or an Equal reads, has the shape [batch, 1, 1, …] on the way, and meets a Softmax.
    """
    masks = flow.downstream((layer for layer in flow.each("Equal", "Sub") if _reads_mask(flow, layer)), _CARRY_MASKS)
    masks &= flow.values.keys()
    shaped = [layer for layer in flow.layers if layer.outputs[0] in masks and flow.output_shape(layer)[1:3] == (1, 1)]
    for layer in _fused_softmaxes(flow, flow.downstream(shaped, _CARRY_MASKS)):
        yield layer, misread("a mask of integers")


def _reads_mask(flow: Dataflow, layer: Layer) -> bool:
    """c − mask or mask = c, for one number c. Stored ones, one for each key, hide nothing in either reading."""
    number, mask = flow.operands(layer) if layer.op == "Sub" else flow.operands(layer)[::-1]
    hides_nothing = mask.node is None and len(mask.shape) in (2, 4) and (mask.array == 1).all()
    return number.array.size == 1 and not hides_nothing


def _causal_masks(flow: Dataflow) -> Faults:
    """The fusion for GPT-2 ignores the mask's fill, the divisor of the scores, and the scales of its first Gemm.

    It looks for a mask that is sliced to the shape of the scores, and chooses among them.
    """
    measured = flow.downstream(flow.each("Shape"), SUPPORTED)
    sliced = [layer for layer in flow.each("Slice") if not measured.isdisjoint(layer.inputs[1:])]
    masks = flow.downstream(sliced, MOVES_AND_ARITHMETIC | {"Not"})
    filled = [layer for layer in flow.each("Where") if layer.inputs[0] in masks]
    for layer in _fused_softmaxes(flow, flow.downstream(filled, _CARRY_MASKS)):
        yield layer, misread("the attention of GPT-2")


def _embeddings_by_column(flow: Dataflow) -> Faults:
    """Before fused attention, a sum of embeddings is fused too, and each is then looked up by row."""
    lookups = [
        layer
        for layer in flow.each("Gather")
        if [len(x.shape) for x in flow.operands(layer)] == [2, 2] and layer.attributes.get("axis", 0) in (1, -1)
    ]
    added = flow.downstream(lookups, MOVES_AND_ARITHMETIC)
    sums = [layer for layer in flow.each("Add") if not added.isdisjoint(layer.inputs)]
    for layer in _fused_softmaxes(flow, flow.downstream(sums, SUPPORTED)):
        yield layer, misread("attention to embeddings that are rows")


def _packed_heads(flow: Dataflow) -> Faults:
    """The fusion for MobileCLIP takes a product that is reshaped to [batch, tokens, 3, heads, size] and split.

    It ignores the first two of those sizes, and takes a scale of 0 for its default scale.
    """
    splits = [
        layer
        for layer in flow.each("Split")
        if len(shape := flow.input_shape(layer)) == 5 and shape[2] == 3 and layer.attributes.get("axis") in (2, -3)
    ]
    for layer in splits:
        for product in flow.sources(layer.inputs[0], "MatMul"):
            if flow.output_shape(product)[:2] != flow.input_shape(layer)[:2]:
                yield layer, misread("attention among all tokens")
    heads = flow.downstream(splits, MOVES_AND_ARITHMETIC)
    for layer in flow.each("Mul"):
        if not heads.isdisjoint(layer.inputs) and any(flow.may_equal(x, 0) for x in flow.operands(layer)):
            yield layer, misread("attention with its usual scale")


RULES = (_padding_masks, _causal_masks, _embeddings_by_column, _packed_heads)
