"""Small random changes to messages, JSON, bytes and model files."""

import json

import numpy as np
from safetensors.numpy import save

from separatrix_server.api.descriptors import is_map, value_field
from separatrix_server.predictor.files import FORMAT, checksum_of

_NUMBERS = [0, 1, -1, 2, 3, 255, 2**31 - 1, -(2**31), 10**6]
_FLOATS = [0.0, 0.5, -1.0, 1e308, -1e308, 5e-324, float("nan"), float("inf")]
TEXTS = ["", " ", "\0", "NA", "1e999", "²", "9" * 30, "é" * 300, "mass", "live"]
_JSON_VALUES = [*_NUMBERS, *_FLOATS, 10**30, None, True, "", "ovo", "rbf", [], {}, [[1]], "\ud800"]
_JSON_NOISE = [b"[" * 300, b'{"a":' * 300, b"1e999", b"9" * 5000, b"\\ud800", b"null", b"-", b'"']


def _scalar(field, old, rng):
    match field.cpp_type:
        case field.CPPTYPE_STRING if field.type == field.TYPE_BYTES:
            return mutate_bytes(old or b"", rng)
        case field.CPPTYPE_STRING:
            return rng.choice(TEXTS)
        case field.CPPTYPE_BOOL:
            return not old
        case field.CPPTYPE_DOUBLE | field.CPPTYPE_FLOAT:
            return rng.choice(_FLOATS)
        case field.CPPTYPE_UINT32 | field.CPPTYPE_UINT64:
            return abs(rng.choice(_NUMBERS))
    return rng.choice(_NUMBERS)


def mutate_message(message, rng):
    """Change one field, at any depth. Those that are set are the likelier."""
    if not message.DESCRIPTOR.fields:
        return message.SetInParent()
    field = rng.choice([f for f, _ in message.ListFields()] * 4 + list(message.DESCRIPTOR.fields))
    value = getattr(message, field.name)
    if is_map(field):
        key = rng.choice([*sorted(value) * 10, *TEXTS])
        if value_field(field).message_type:
            mutate_message(value[key], rng)
        else:
            value[key] = _scalar(value_field(field), None, rng)
    elif field.is_repeated and value and rng.random() < 0.4:
        del value[rng.randrange(len(value))]
    elif field.is_repeated and field.message_type:
        mutate_message(rng.choice(list(value)) if value else value.add(), rng)
    elif field.is_repeated:
        value.append(_scalar(field, value[0] if value else None, rng))
    elif field.message_type:
        mutate_message(value, rng)
    else:
        setattr(message, field.name, _scalar(field, value, rng))
    return None


def mutate_json_text(text, rng):
    at = rng.randrange(len(text))
    return rng.choice([text[:at] + rng.choice(_JSON_NOISE) + text[at:], mutate_bytes(text, rng)])


def mutate_bytes(data, rng):
    at = rng.randrange(len(data) + 1)
    noise = rng.choice([rng.randbytes(1), b"\xff" * 4, b"\x7f\xf0", bytes(8)])
    return rng.choice(
        [data[:at], data[:at] + noise + data[at:], data[:at] + noise + data[at + len(noise) :]]
    )


def mutate_document(node, rng):
    """Change or remove one value of a JSON document, at any depth."""
    key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
    if isinstance(node[key], dict | list) and node[key] and rng.random() < 0.85:
        mutate_document(node[key], rng)
    elif rng.random() < 0.2:
        del node[key]
    else:
        node[key] = rng.choice(_JSON_VALUES)


def _mutate_array(array, rng):
    if array.size and rng.random() < 0.7:
        changed = array.copy()
        value = rng.choice(_FLOATS if array.dtype.kind == "f" else _NUMBERS)
        with np.errstate(all="ignore"):
            changed.flat[rng.randrange(array.size)] = np.array(value).astype(array.dtype)
        return changed
    flat = array.reshape(-1)
    return rng.choice(
        [flat, array[None], np.atleast_1d(array)[1:], flat[:0], np.zeros(array.shape, np.int32)]
    ).copy()


def forged_file(arrays, rng):
    """A changed model whose checksum is right, so that it reaches the checks behind that one."""
    arrays = dict(arrays)
    for _ in range(rng.randint(1, 2)):
        name = rng.choice([*arrays, "manifest", "manifest"])
        if name == "manifest":
            manifest = json.loads(arrays[name].tobytes())
            mutate_document(manifest, rng)
            arrays[name] = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
        elif rng.random() < 0.1:
            del arrays[name]
        else:
            arrays[name] = _mutate_array(arrays[name], rng)
    return save(arrays, {"separatrix": str(FORMAT), "sha256": checksum_of(arrays)})
