"""Writes VNN-LIB 2 queries for tests."""

from itertools import product


def network(name="N", kind="real", relation="", hidden="", **shapes):
    """Tensors whose names start with Y are outputs."""
    ports = {role: [] for role in ("input", "output")}
    for tensor, shape in shapes.items():
        role = "output" if tensor[0] == "Y" else "input"
        ports[role].append(f"(declare-{role} {tensor} {kind} {shape})")
    return f"(declare-network {name} {relation} {' '.join(ports['input'])} {hidden} {' '.join(ports['output'])})"


def within(tensor, shape, low, high):
    names = [f"{tensor}{list(index)}" for index in product(*map(range, shape))]
    return f"(and {' '.join(f'(>= {name} {low}) (<= {name} {high})' for name in names)})"


def query(path, declarations, *assertions):
    path.write_text("\n".join(["(vnnlib-version <2.0>)", declarations, *(f"(assert {a})" for a in assertions)]))
    return path


def spelled(item):
    """A word, or a tuple of items, as an s-expression."""
    return item if isinstance(item, str) else f"({' '.join(map(spelled, item))})"
