"""The mutants of one file: mutmut's walk and operators, and further operators that undo what makes a bound rigorous."""

import ast
import re
from collections import Counter
from typing import NamedTuple

import libcst as cst
from mutmut.mutation.file_mutation import MutationVisitor
from mutmut.mutation.mutators import operator_name, operator_remove_unary_ops, operator_swap_op
from mutmut.mutation.pragma_handling import IgnoredCode

ROUNDING = {"down", "up", "sum_down", "sum_up", "capped", "np.abs", "abs", "widened", "outside"}
ROUNDING |= {"b.operand", *(f"float32.{noise}" for noise in ("operand", "rounded", "addend", "dot", "normalized"))}
PAIRS = ["down up", "sum_down sum_up", "float_below float_above", "at_least at_most", "np.minimum np.maximum"]
PAIRS += ["np.fmin np.fmax", "min max", "np.any np.all", "any all", "lo hi"]
OPPOSITE = {a: b for pair in PAIRS for a, b in (pair.split(), pair.split()[::-1])}
WEAKER = {"floored": "np.abs", "float_below": "float", "float_above": "float", "down": "sum_down", "up": "sum_up"}
TERMS = (cst.Add, cst.Subtract, cst.BitAnd, cst.BitOr, cst.And, cst.Or)


def text(node):
    return cst.Module([]).code_for_node(node)


def change_a_call(node):
    name = text(node.func)
    if name in ROUNDING:
        yield node.args[0].value
    for table in (OPPOSITE, WEAKER):
        if name in table:
            yield node.with_changes(func=cst.parse_expression(table[name]))
    if name.endswith("gamma") or name == "slips":
        yield cst.Float("0.0")
    if name == "require":
        yield cst.Name("None")
    if isinstance(node.func, cst.Attribute) and node.func.attr.value in ("only", "hull") and node.args:
        yield node.func.value


def take_the_other_end(node):
    if node.attr.value in OPPOSITE and text(node.value) != "np":
        yield node.with_changes(attr=cst.Name(OPPOSITE[node.attr.value]))


def drop_a_term(node):
    if isinstance(node.operator, TERMS):
        yield node.left
        yield cst.parse_expression(f"-({text(node.right)})") if isinstance(node.operator, cst.Subtract) else node.right


def flip_a_sign(node):
    if isinstance(node.operator, (cst.Add, cst.Subtract, cst.Minus)):
        yield from operator_swap_op(node)


def move_a_boundary(node):
    for i, target in enumerate(node.comparisons):
        for changed in operator_swap_op(target):
            yield node.with_changes(comparisons=[*node.comparisons[:i], changed, *node.comparisons[i + 1 :]])


def drop_an_obligation(node):
    if not isinstance(node.value, cst.From) or "never" in text(node):
        yield cst.Name("None")


def grant_a_side_condition(node):
    yield from (node.with_deep_changes(element, value=cst.Name("True")) for element in node.elements)


OPERATORS = [
    (cst.Call, "rounding", change_a_call),
    (cst.Attribute, "end", take_the_other_end),
    (cst.BinaryOperation | cst.BooleanOperation, "term", drop_a_term),
    (cst.BinaryOperation | cst.UnaryOperation, "operator", flip_a_sign),
    (cst.Comparison, "operator", move_a_boundary),
    (cst.UnaryOperation, "operator.unary", operator_remove_unary_ops),
    (cst.Name, "name", operator_name),
    (cst.Yield, "obligation", drop_an_obligation),
    (cst.Dict, "condition", grant_a_side_condition),
]


class Visitor(MutationVisitor):
    def __init__(self, skipped):
        super().__init__(OPERATORS, IgnoredCode(set(), set(), set()))
        self.skipped = skipped

    def _skip_node_and_children(self, node):
        if isinstance(node, cst.FunctionDef):
            return False  # mutmut would leave out cached properties
        if isinstance(node, cst.Arg) and node.keyword and node.keyword.value in ("strict", "axis", "keepdims"):
            return True
        if isinstance(node, cst.Arg) and text(node.value) == "-1":  # an axis
            return True
        if isinstance(node, cst.BaseExpression | cst.BaseSmallStatement) and self.skipped.match(text(node)):
            return True
        return isinstance(node, cst.FormattedString | cst.SubscriptElement) or super()._skip_node_and_children(node)


class Mutant(NamedTuple):
    file: str
    function: str
    change: str
    line: int
    statement: int  # the first line of the innermost statement around it
    source: str  # of the function, under the heading of its class

    @property
    def name(self):
        return f"{self.file} {self.function}: {self.change}"


def functions_of(tree):
    """Each function and method of a module, with its name."""
    for outer in tree.body:
        for node in outer.body if isinstance(outer, ast.ClassDef) else [outer]:
            if isinstance(node, ast.FunctionDef):
                yield node.name if node is outer else f"{outer.name}.{node.name}", node


def heading(function):
    """What must stand above a method for it to compile alone."""
    return f"class {function.split('.')[0]}:\n" if "." in function else ""


def statements_by_line(source):
    """For each line in the body of a function: its name, its definition, and the first line of the statement."""
    found = {}
    for name, definition in functions_of(ast.parse(source)):
        for node in ast.walk(definition):  # the inner ones come later
            if isinstance(node, ast.stmt) and node is not definition:
                found |= dict.fromkeys(range(node.lineno, node.end_lineno + 1), (name, definition, node.lineno))
    return found


def difference(before, after, context=2):
    """The tokens that differ, with a few around them: `a + [b → c] * d`."""
    old, new = (re.findall(r"\s*(?:[\w.]+|[<>=!]=|\S)", ast.unparse(ast.parse(f"({s})"))) for s in (before, after))
    start = end = 0
    while start < min(len(old), len(new)) and old[start].strip() == new[start].strip():
        start += 1
    while end < min(len(old), len(new)) - start and old[-1 - end].strip() == new[-1 - end].strip():
        end += 1
    head, tail = "".join(old[max(start - context, 0) : start]), "".join(old[len(old) - end :][:context])
    gone, come = ("".join(tokens[start : len(tokens) - end]).strip() for tokens in (old, new))
    gone, come = (part if len(part) < 70 else f"{part[:45]}…{part[-20:]}" for part in (gone, come))
    return f"{head.strip()} ⟦{gone} → {come}⟧ {tail.strip()}".strip()


def mutants(file, source, only=".*", skip=()):
    """Those in the functions that match `only`, outside any expression or statement that starts like one in `skip`."""
    visitor = Visitor(re.compile("|".join([*map(re.escape, skip), "(?!)"])))
    cst.MetadataWrapper(cst.parse_module(source)).visit(visitor)
    lines, statements, seen = source.splitlines(keepends=True), statements_by_line(source), Counter()
    for mutation in visitor.mutations:
        span = mutation.source_span
        function, definition, statement = statements.get(span.start_line, (None, None, None))
        if function is None or not re.fullmatch(only, function):
            continue
        old, new = text(mutation.original_node), text(mutation.mutated_node)
        head = [*lines[definition.lineno - 1 : span.start_line - 1], lines[span.start_line - 1][: span.start_column]]
        tail = [lines[span.end_line - 1][span.end_column :], *lines[span.end_line : definition.end_lineno]]
        change = difference(old, new)
        seen[function, change] += 1
        change += f" #{seen[function, change]}" * (seen[function, change] > 1)
        changed = "".join([heading(function), *head, f"({new})", *tail])
        yield Mutant(file, function, change, span.start_line, statement, changed)
