"""A decoder gives what ONNX Runtime does when its outputs are fed back."""

import itertools
import re
import runpy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sardonyx as sx
from operators.harness import open_onnxruntime
from samples import EXAMPLES, language_model, normal, parse

ATTENTIONS = ["written out", "Attention", "GroupQueryAttention"]


def feed_of(model, ids, seen):
    total = np.int32(seen + ids.shape[-1])
    feed = {"input_ids": ids, "last": np.full(len(ids), total - 1), "total": total}
    return {port.name: np.asarray(feed[port.name]) for port in model.graph.input if port.name in feed}


def fed_back(model, steps):
    """The logits of each step."""
    session, all_logits = open_onnxruntime(model), []
    key = value = np.zeros((len(steps[0]), 2, 0, 16), np.float32)
    for ids in steps:
        feed = feed_of(model, ids, key.shape[2]) | {
            "past_key_values.0.key": key,
            "past_key_values.0.value": value,
        }
        logits, key, value = session.run(None, feed)
        all_logits.append(logits)
    return all_logits


def step(decoder, cache, model, ids):
    return decoder.step(cache, feed_of(model, ids, len(cache)))["logits"]


def tokens(batch, *counts):
    rng = np.random.default_rng(batch)
    return [rng.integers(0, 20, (batch, count)) for count in counts]


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("attention", ATTENTIONS)
def test_steps_match_feeding_the_outputs_back(attention, batch):
    model, steps = language_model(attention), tokens(batch, 9, *[1] * 30)
    decoder, cache = sx.Decoder(model), sx.KeyValueCache()
    assert [port.name for port in decoder.outputs] == ["logits"]
    assert not any("past" in port.name for port in decoder.inputs)
    for ids, expected in zip(steps, fed_back(model, steps), strict=True):
        np.testing.assert_allclose(step(decoder, cache, model, ids), expected, 1e-4, 1e-5)
    assert len(cache) == 39


def test_copies_of_a_cache_go_on_by_themselves_on_any_threads():
    model, (prompt, *endings) = language_model(), tokens(2, 4, *[6] * 8)
    decoder, start = sx.Decoder(model), sx.KeyValueCache()
    step(decoder, start, model, prompt)

    def go_on(ending):
        cache = start.copy()
        return [step(decoder, cache, model, ids) for ids in np.split(ending, 6, 1)]

    with ThreadPoolExecutor(4) as pool:
        for ending, got in zip(endings, pool.map(go_on, endings), strict=True):
            np.testing.assert_allclose(
                got, fed_back(model, [prompt, *np.split(ending, 6, 1)])[1:], 1e-4, 1e-5
            )
    assert len(start) == 4


def test_a_failed_step_leaves_the_cache_as_it_was():
    model, steps = language_model(), tokens(1, 3, 1)
    decoder, cache = sx.Decoder(model), sx.KeyValueCache()
    step(decoder, cache, model, steps[0])
    for wrong in np.array([[99]]), np.zeros((2, 1), int), np.zeros(1, int):
        with pytest.raises(sx.Error):
            step(decoder, cache, model, wrong)
    with pytest.raises(sx.InputError, match="another decoder"):
        step(sx.Decoder(model), cache, model, steps[1])
    np.testing.assert_allclose(step(decoder, cache, model, steps[1]), fed_back(model, steps)[1], 1e-4, 1e-5)


def test_a_recurrent_state_starts_as_zeros():
    model = parse("g (float[n, 3] x, float[n, 3] h) => (y, next) { y = Add(x, h)  next = Identity(y) }")
    with pytest.raises(sx.InputError, match="name the pairs"):
        sx.Decoder(model)
    with pytest.raises(sx.InputError, match='no output named "nest"'):
        sx.Decoder(model, pairs={"h": "nest"})
    decoder, cache, x = sx.Decoder(model, pairs={"h": "next"}), sx.KeyValueCache(), normal(2, 3)
    decoder.step(cache, {"x": x})["y"][:] = 0
    np.testing.assert_array_equal(decoder.step(cache, {"x": x})["y"], 2 * x)


def test_the_example_takes_the_likeliest_tokens():
    model, generate = language_model(), runpy.run_path(str(EXAMPLES / "generate_text.py"))["generate"]
    made = list(itertools.islice(generate(sx.Decoder(model), [3, 1, 4]), 6))
    steps = [np.array([[3, 1, 4]]), *(np.array([[token]]) for token in made[:-1])]
    assert made == [logits[0, -1].argmax() for logits in fed_back(model, steps)]


def translator():
    """As optimum merges an encoder-decoder model's first step with its later ones."""
    graph = """g (float[n, 1, new, 2] x, float[n, 1, e, 2] encoded, bool[1] use_cache_branch,
            float[n, 1, seen, 2] past_key_values.0.decoder.key,
            float[n, 1, out, 2] past_key_values.0.encoder.key)
        => (y, present.0.decoder.key, present.0.encoder.key) {
        present.0.decoder.key = Concat <axis = 2> (past_key_values.0.decoder.key, x)
        own = ReduceSum(present.0.decoder.key)
        other, present.0.encoder.key = If(use_cache_branch) <
            then_branch = later () => (a, nothing) {
                a = ReduceSum(past_key_values.0.encoder.key)  nothing = ConstantOfShape(empty) },
            else_branch = first () => (b, keys) { keys = Neg(encoded)  b = ReduceSum(keys) }>
        y = Add(own, other) }"""
    return parse(re.sub(r"\w+\.0\.[\w.]+", r'"\g<0>"', graph), empty=np.array([0, 1, 1, 2]))


@pytest.mark.parametrize("chooses", [False, True])
def test_an_encoders_keys_are_kept_from_the_first_step(chooses):
    decoder, cache, encoded = sx.Decoder(translator()), sx.KeyValueCache(), normal(2, 1, 7, 2)
    steps = normal(4, 2, 1, 1, 2)
    for count, x in enumerate(steps, 1):
        feed = {"x": x, "encoded": encoded} | ({"use_cache_branch": [count > 1]} if chooses else {})
        np.testing.assert_allclose(decoder.step(cache, feed)["y"], steps[:count].sum() - encoded.sum(), 1e-5)
        assert len(cache) == count
    with pytest.raises(sx.InputError, match="true in the first step"):
        decoder.step(sx.KeyValueCache(), feed | {"use_cache_branch": [True]})


@pytest.mark.parametrize(
    ("past", "node", "message"),
    [
        ("n, 2", "Concat <axis = 0> (past, x)", "a name that no other input has"),
        ("rows, 2", "Add(past, x)", "is empty"),
    ],
)
def test_an_axis_that_was_mistaken_is_an_error(past, node, message):
    model = parse(
        f"g (float[n, 2] x, float[{past}] past) => (y, present) {{ present = {node}  y = Neg(present) }}"
    )
    with pytest.raises(sx.InputError, match=message):
        sx.Decoder(model).step(sx.KeyValueCache(), {"x": normal(1, 2)})
