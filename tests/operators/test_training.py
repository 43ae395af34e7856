import numpy as np
import pytest

from .harness import Node, element_types, random_shape, sample, type_code, versions, wide


@versions("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
def test_losses(op_type, opset, rng):
    for dtype in element_types(op_type, opset) * 5:
        x = sample(rng, random_shape(rng, rng.integers(2, 5), 2), dtype)
        targets = rng.integers(x.shape[1], size=x[:, 0].shape, dtype=np.int32)
        ignored, weights = [None, 0, -100][rng.integers(3)], np.abs(sample(rng, x.shape[1:2], dtype))
        targets.flat[:2] = ignored or 0, 1
        weights = weights if rng.random() < 0.5 else None
        attributes = {"ignore_index": ignored, "reduction": str(rng.choice(["none", "sum", "mean"]))}
        attributes["outputs"] = 2 if op_type == "SoftmaxCrossEntropyLoss" else 1
        expected = Node(op_type, opset, wide(x), targets, wide(weights), **attributes).reference()
        Node(op_type, opset, x, targets, weights, **attributes).gives(*(y.astype(dtype) for y in expected))
    Node(op_type, opset, x, np.full_like(targets, 9)).fails("out of range")
    Node(op_type, opset, x, targets[:1]).fails("has the shape")


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("Adagrad", {"decay_factor": 0.25}),
        ("Adam", {"alpha": 0.75, "beta": 0.5, "epsilon": 0.125, "norm_coefficient_post": 0.25}),
        ("Momentum", {"alpha": 0.75, "beta": 0.5, "mode": "standard"}),
        ("Momentum", {"alpha": 0.75, "beta": 0.5, "mode": "nesterov"}),
    ],
)
def test_optimisers(op_type, attributes, rng):
    kinds = 4 if op_type == "Adam" else 3
    for steps, shapes in (0, [(5,)]), (3, [(2, 3), (4,)]):
        tensors = [np.abs(sample(rng, shape)) for _ in range(kinds) for shape in shapes]
        options = attributes | {"norm_coefficient": 0.125, "outputs": len(tensors) - len(shapes)}
        expected = Node(op_type, 1, np.float32(0.1), steps, *tensors, **options).reference()
        Node(op_type, 1, np.float32(0.1), steps, *tensors, **options).gives(*map(np.float32, expected))


@versions("Bernoulli")
def test_bernoulli(op_type, opset, rng):
    for dtype in element_types(op_type, opset, side="outputs"):
        p = np.float32([0, 1, *rng.random(50)])
        expected = np.random.RandomState(3).random_sample(p.shape) < p
        Node(op_type, opset, p, seed=3.0, dtype=type_code(dtype)).gives(expected.astype(dtype))


@versions("Multinomial")
def test_multinomial(op_type, opset):
    probabilities = np.array([[0.1, 0, 0.6, 0.3], [0, 0, 0, 1]])
    for dtype in element_types(op_type, opset):
        logits = (np.log(probabilities) + 3).astype(dtype)
        (drawn,) = Node(op_type, opset, logits, sample_size=20_000, seed=1.0).run()
        assert drawn.dtype == np.int32
        shares = np.array([np.bincount(row, minlength=4) for row in drawn]) / 20_000
        np.testing.assert_allclose(shares, probabilities, 0.06)
    Node(op_type, opset, np.float32([[-np.inf]])).fails("no class")
