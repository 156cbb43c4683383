"""Ways to damage a file: as text, as a table, as bytes, and as an ONNX message."""

import re

import numpy as np

from random_proofs import pick

TOKEN = re.compile(r"\s*(?:[\w.]+|[<>=!*]+|\S)")
NUMBER = re.compile(r"(?<![\w/+])[0-9]+(?:\.[0-9]+)?(?![\w/+=])")
EXTREME = ["0", "-1", "64", "1024", "1e308", "1e999", "1e-999", "4194304", "9" * 19, "9" * 1000, "0." + "3" * 500]
ODD = ["9" * 5000, "1/0", "nan", "inf", "true", "٣", "²", "\0", "\ufeff", "_"]
ODD += [*"()[]{},\"'\n;#=-/", "()", "[]", "[0]", "**", "**1024", "**-0.5", " not ", " or ", " and ", "1979-05-27"]
CELLS = ["", " ", "1,5", "1.234,5", "−1", "5%", "TRUE", "N/A", "1e39", "total", '"', '"a,b"', "label", "x (m)", "#"]
WHOLE = [0, 1, 2, 3, -1, -2, 7, 100, 2**31 - 1, -(2**31), 2**62, -(2**63)]
FLOATS = [0.0, -1.0, 0.5, 1e-45, 3e38, np.inf, np.nan]


def garbled(rng, text):
    """Numbers become extreme; tokens and bracketed parts are dropped, replaced, repeated or nested in themselves."""
    text = NUMBER.sub(lambda found: pick(rng, *EXTREME) if rng.random() < 0.04 else found[0], text)
    tokens = TOKEN.findall(text)
    for _ in range(pick(rng, 0, 0, 1, 1, 1, 3)):
        start = int(rng.integers(len(tokens)))
        stop, times = start + pick(rng, 1, 1, 2, 4, 6), pick(rng, 2, 2, 30, 300)
        if rng.random() < 0.4 and (opening := [i for i, token in enumerate(tokens) if token.strip() == "("]):
            start = pick(rng, *opening)
            depths = np.cumsum([(token.strip() == "(") - (token.strip() == ")") for token in tokens[start:]])
            stop = start + int(np.argmin(depths > 0)) + 1
        part = tokens[start:stop]
        middle = int(rng.integers(len(part)))
        nested = part[:middle] * times + part + part[middle + 1 :] * times
        changed = pick(
            rng, [], [" " + pick(rng, *ODD)], [*part, pick(rng, *ODD)], [pick(rng, *tokens)], part * times, nested
        )
        tokens[start:stop] = changed[:20_000] or [""]
    return "".join(tokens)


def garbled_table(rng, text):
    """Cells become odd; cells, rows and columns are dropped or doubled; and the delimiter is any that people use."""
    rows = [line.split(",") for line in text.splitlines()]
    for _ in range(pick(rng, 0, 1, 1, 2)):
        row, move = pick(rng, *rows), rng.integers(6)
        column = int(rng.integers(len(row) + 1))
        if move < 3:
            row[column : column + 1] = [pick(rng, *pick(rng, CELLS, CELLS, EXTREME, ODD, pick(rng, *rows) or [""]))]
        elif move == 3:
            rows.insert(rng.integers(len(rows) + 1), pick(rng, [], ["Results"], list(row)))
        else:
            times = pick(rng, 0, 2)
            for each in rows if move == 4 else [row]:
                each[column : column + 1] *= times
    text = pick(rng, "\n", "\n", "\r\n", "\r").join(map(pick(rng, ",", ",", ";", "\t").join, rows))
    return garbled(rng, text + " ") if rng.random() < 0.1 else text


def garbled_bytes(rng, data):
    """Most changes fall near an end, where formats keep their headers and directories."""
    data = bytearray(data)
    for _ in range(pick(rng, 0, 1, 1, 1, 3)):
        place = int(pick(rng, rng.integers(40), rng.integers(150), -rng.integers(150), rng.integers(2**20)))
        place %= len(data) + 1
        extreme = pick(rng, b"\0\0\0\0", b"\xff\xff\xff\xff", b"\x7f\xff\xff\x7f", b"\0\1\0\0")
        changes = [(1, rng.bytes(1)), (1, rng.bytes(1)), (4, extreme), (1, b""), (0, rng.bytes(3)), (len(data), b"")]
        length, new = pick(rng, *changes)
        data[place : place + length] = new
    return bytes(data)


def _fields(message):
    """Each (message, field) that is set, at any depth."""
    for field, value in message.ListFields():
        yield message, field
        if field.message_type:
            for inner in value if hasattr(value, "append") else [value]:
                yield from _fields(inner)


def garble_message(rng, proto):
    """In place, one field is cleared, set or made extreme, or one entry of a list dropped, doubled or moved."""
    places = list(_fields(proto))
    names = [getattr(message, field.name) for message, field in places if field.type == field.TYPE_STRING]
    names = [name for each in names for name in ([each] if isinstance(each, str) else each)]
    message, field = pick(rng, *places)
    if rng.random() < 0.1:
        field = pick(rng, *message.DESCRIPTOR.fields)
    old = getattr(message, field.name)

    def changed(value):
        if field.type == field.TYPE_STRING:
            return pick(rng, "", "..", "a\nb", *names)
        if field.type == field.TYPE_BYTES:
            return garbled_bytes(rng, value or b"")
        if field.enum_type:
            return pick(rng, *field.enum_type.values_by_number)
        if field.type in (field.TYPE_FLOAT, field.TYPE_DOUBLE):
            return pick(rng, *FLOATS)
        number = pick(rng, pick(rng, *WHOLE), int(rng.integers(25)), (value or 0) + pick(rng, -1, 1))
        least, most = {field.TYPE_INT32: (-(2**31), 2**31), field.TYPE_UINT64: (0, 2**64)}.get(
            field.type, (-(2**63), 2**63)
        )
        return min(max(number, least), most - 1)

    if rng.random() < 0.1 or (field.message_type and not (hasattr(old, "append") and old)):
        message.ClearField(field.name)
    elif not hasattr(old, "append"):
        setattr(message, field.name, changed(old))
    elif not old:
        old.append(changed(None))
    else:
        place, move = int(rng.integers(len(old))), rng.integers(3 if field.message_type else 6)
        if move == 0:
            del old[place]
        elif move < 3:
            old.append(old[place] if move == 1 else old.pop(place))
        else:
            old[place] = changed(old[place])
