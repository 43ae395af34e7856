"""Each rule against finite differences, at seeded sizes, with static shapes and with dynamic ones."""

import numpy as np
import pytest

import sardonyx as sx
from samples import parse

from .differences import assert_slopes, drawn_case
from .rule_cases import EVERY_RULE, each_of


@each_of(EVERY_RULE)
def test_a_gradient(case):
    model, feed, rng = drawn_case(case, is_dynamic=False)
    assert_slopes(model, "y", feed, rng)


@each_of(EVERY_RULE)
def test_a_gradient_and_its_own_gradient_at_dynamic_sizes(case):
    model, feed, rng = drawn_case(case)
    # The square gives even a linear rule a second gradient.
    b = sx.Builder(model)
    b.output("square", b.value("y") * b.value("y"))
    gradients, feed = assert_slopes(b.build(), "square", feed, rng)
    assert_slopes(gradients, gradients.outputs[1].name, feed, rng)


@pytest.mark.parametrize("attributes", ["", "<interleaved = 1>"])
def test_the_gradient_of_a_rotary_embedding(attributes):
    """It takes no float64, but is linear in each input, so differences of small whole numbers are exact."""
    rng, shapes = np.random.default_rng(0), {"x": (2, 5, 3, 4), "c": (2, 3, 2), "s": (2, 3, 2)}
    graph = f"""g (float[2, m, 3, 4] x, float[2, 3, 2] c, float[2, 3, 2] s) => (float y) {{
        r = RotaryEmbedding {attributes} (x, c, s)  t = Mul(r, w)  y = ReduceSum <keepdims = 0> (t) }}"""

    def whole_numbers(shape):
        return rng.integers(-4, 5, shape).astype(np.float32)

    model = sx.load(parse(graph, '"" : 23', w=whole_numbers(shapes["x"])))
    feed = {name: whole_numbers(shape) for name, shape in shapes.items()}
    start, *gradients = model.grad("y", list(feed)).run(feed).values()
    for name, gradient in zip(feed, gradients, strict=True):
        step = whole_numbers(shapes[name])
        assert np.sum(gradient * step) == model.run(feed | {name: feed[name] + step})["y"] - start
