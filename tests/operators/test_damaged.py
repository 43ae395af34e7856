"""Conformance cases with one thing changed. Each must run or be refused, and the same in every form."""

import numpy as np
import onnx
import pytest

import sardonyx
from operators.harness import FORMS, Node, assert_same, is_integer
from test_conformance import ALL_CASES, as_value

# Small, or too large to allocate: a size in between would only fill the memory.
INTEGERS = [-(2**63), -(2**45), -3, -2, -1, -1, 0, 0, 1, 1, 2, 3, 4, 7, 2**45, 2**62, 2**63 - 1]
FLOATS = [-1.0, 0.0, 0.3, 1.0, 2.0, 1e-30, 1e30, np.inf, np.nan]


def small_cases_by_operator():
    cases = {}
    for case in ALL_CASES:
        node, *others = case.model.graph.node
        inputs, outputs = (as_value(list(values)) for values in case.data_sets[0])
        is_small = all(isinstance(x, np.ndarray) and x.size < 5000 for x in inputs + outputs)
        # A damaged loop may all but never end.
        has_body = any(attribute.HasField("g") for attribute in node.attribute)
        if is_small and not others and not has_body and (inputs or node.attribute):
            cases.setdefault(node.op_type, []).append(case)
    return cases


BY_OPERATOR = small_cases_by_operator()


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def damage_list(rng, values, choices):
    place = rng.integers(len(values) + 1)
    values[place : place + rng.choice([0, 1, 1, 1])] = [pick(rng, choices)] * rng.choice([0, 1, 1, 1])


def damage_tensor(rng, x):
    if x.size and rng.random() < (0.7 if x.dtype in (np.int32, np.int64) else 0.2) and x.dtype != object:
        x = x.copy()
        x.flat[rng.integers(x.size)] = np.array(
            pick(rng, INTEGERS if is_integer(x.dtype) else FLOATS)
        ).astype(x.dtype)
        return x
    shape = list(x.shape)
    damage_list(rng, shape, [0, 1, 1, 2, 3])
    return np.resize(x, shape) if x.size else x


def damaged(rng, case):
    (proto,) = case.model.graph.node
    given = dict(zip([value.name for value in case.model.graph.input], case.data_sets[0][0], strict=True))
    inputs = [as_value(given.get(name)) for name in proto.input]
    attributes = [
        onnx.AttributeProto.FromString(attribute.SerializeToString()) for attribute in proto.attribute
    ]
    for _ in range(rng.integers(1, 3)):
        place = rng.integers(len(inputs) + len(attributes))
        if place < len(inputs):
            inputs[place] = None if inputs[place] is None else damage_tensor(rng, inputs[place])
        elif (attribute := attributes[place - len(inputs)]).type == onnx.AttributeProto.INTS:
            damage_list(rng, attribute.ints, INTEGERS)
        elif attribute.type == onnx.AttributeProto.INT:
            attribute.i = pick(rng, INTEGERS)
        elif attribute.type == onnx.AttributeProto.FLOAT:
            attribute.f = pick(rng, FLOATS)
    if proto.op_type == "Bernoulli":
        attributes = [other for other in attributes if other.name != "seed"]
        attributes.append(onnx.helper.make_attribute("seed", 1.0))
    opset = next(entry.version for entry in case.model.opset_import if entry.domain == proto.domain)
    node = Node(proto.op_type, opset, *inputs, outputs=len(proto.output))
    node.proto.attribute.extend(attributes)
    return node


def outcome(node, form):
    try:
        return node.run(form)
    except sardonyx.errors.Error as error:
        return error


@pytest.mark.parametrize("op_type", sorted(BY_OPERATOR))
def test_damaged_nodes(op_type, rng):
    for _ in range(40):
        node = damaged(rng, pick(rng, BY_OPERATOR[op_type]))
        plain, *others = (outcome(node, form) for form in FORMS)
        for form, other in zip(FORMS[1:], others, strict=True):
            context = f"{node} as {form} gives {other}, and not {plain}"
            assert isinstance(other, Exception) == isinstance(plain, Exception), context
            for pair in [] if isinstance(plain, Exception) else zip(other, plain, strict=True):
                assert_same(*pair, context=context)
