"""Each limit refuses what is past it, says how to raise it, and can be raised."""

import gc
import io
import os
import resource
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import sardonyx as sx
from samples import identity, parse, saved

from .demands import HUNGRY, SLOW, arguments, branches, calls, capped, chain, chained, greedy, loops

X = np.float32([1, -2])


def on_a_usual_stack(work):
    """That of a Rust thread, which is a quarter of a Python thread's."""
    before = threading.stack_size(2 << 20)
    try:
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(work).result()
    finally:
        threading.stack_size(before)


def through_every_pass(model):
    model.check()
    assert str(model)
    assert model.to_svg()
    return sx.load(model.simplify().convert(13).infer_shapes().SerializeToString())


def test_limits_are_read_set_and_restored():
    defaults = sx.get_limits()
    sx.set_limits(rank=80, memory=1 << 30)
    assert sx.get_limits() == defaults | {"rank": 80, "memory": 1 << 30}
    for wrong, message in [
        ({"size": 1}, "no limit named"),
        ({"pixels": -1}, "at least 1"),
        ({"nesting": 999}, "at most"),
    ]:
        with pytest.raises(sx.InputError, match=message):
            sx.set_limits(rank=5, **wrong)
    assert sx.get_limits()["rank"] == 80
    sx.set_limits(rank=None, memory=None)
    assert sx.get_limits() == defaults


def test_the_command_takes_limits(command):
    model = saved(HUNGRY["ConstantOfShape"][0])
    command("run", model, "n=1000000", "--limit", "memory=1T")
    assert (
        "limit on memory of 2097152"
        in command("--limit", "memory=2M", "run", model, "n=1000000", status=1).err
    )
    for wrong in "memory", "memory=4X", "size=1", "rank=0":
        command("run", model, "--limit", wrong, status=2)


@pytest.mark.parametrize(
    ("make", "deep", "feed"), [(calls, 128, {"x": X}), (branches, 65, {"x": X, "c": True})]
)
def test_nesting(make, deep, feed):
    for depth in 65, 1000:
        with pytest.raises(sx.UnsupportedError, match=r"limit on nesting of 64\s+hint: .*--limit nesting="):
            sx.load(make(depth)).run(feed)
    sx.set_limits(nesting=deep)
    [got] = on_a_usual_stack(lambda: through_every_pass(sx.load(make(deep))).run(feed).values())
    np.testing.assert_array_equal(got, -X)


@pytest.mark.parametrize("job", [sx.InferenceSession, sx.Model.simplify])
def test_unfolding(job):
    with pytest.raises(sx.UnsupportedError, match="limit on unfolding"):
        job(sx.load(calls(40, width=2)))
    sx.set_limits(unfolding=1000)
    with pytest.raises(sx.UnsupportedError, match="limit on unfolding of 1000"):
        job(sx.load(calls(11, width=2)))
    job(sx.load(calls(8, width=2)))


@pytest.mark.parametrize("make", [loops, arguments])
def test_what_doubles_at_each_level_counts_as_unfolding(make):
    sx.set_limits(unfolding=1 << 16)
    sx.InferenceSession(make(4))
    with pytest.raises(sx.UnsupportedError, match="limit on unfolding"):
        sx.InferenceSession(make(30))


def test_rank():
    model = sx.load(greedy("sizes = Expand(k, shape)  x = Reshape(one, sizes)  y = Shape(x)", k=np.int64(1)))
    with pytest.raises(sx.UnsupportedError, match=r"Reshape.*65 axes.*limit on rank"):
        model.run({"n": 65})
    with pytest.raises(sx.UnsupportedError, match=r'input "x".*limit on rank'):
        sx.InferenceSession(identity(x=("f", [1] * 65)))
    sx.set_limits(rank=65)
    assert model.run({"n": 65})["y"].tolist() == [1] * 65


def test_what_is_too_much_to_fold_is_left_to_the_run():
    def model(side):
        nodes = f"s = Constant <value_ints = [{side}, {side}]> ()  x = Expand(one, s)  p = MatMul(x, x)"
        return sx.load(
            parse(f"g () => (float y) <float one = {{1}}> {{ {nodes}  y = ReduceMax <keepdims = 0> (p) }}")
        )

    # Folding this product would be work that no time limit could end.
    session = sx.InferenceSession(model(4000))
    with pytest.raises(sx.InterruptedRunError):
        session.run(None, {}, sx.RunOptions(timeout=0.01))
    assert "MatMul" not in str(model(8).simplify())
    sx.set_limits(folding=10)
    assert "MatMul" in str(model(8).simplify())
    assert model(8).run({})["y"] == 8


def test_unpacking(command):
    model, zeros = saved(identity(x=("f", ["n"]))), np.zeros(1 << 20, np.float32)
    np.savez_compressed("x.npz", x=zeros)
    with tarfile.open("bytes.tar.gz", "w:gz") as archive:
        member = tarfile.TarInfo("zeros")
        member.size = zeros.nbytes
        archive.addfile(member, io.BytesIO(zeros.tobytes()))
    with tarfile.open("members.tar.gz", "w:gz") as archive:
        for number in range(100):
            archive.addfile(tarfile.TarInfo(str(number)))
    with tarfile.open("name.tar.gz", "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a" * zeros.nbytes))
    command("run", model, "x.npz")
    for job in [("run", model, "x.npz"), *(("verify", path) for path in Path().glob("*.tar.gz"))]:
        outcome = command(*job, "--limit", "unpacking=1M", status=1)
        assert "limit on unpacking" in outcome.out + outcome.err


def test_pixels(command):
    Image.new("L", (40, 30)).save("small.png")
    decoder = saved(parse("g (uint8[n] x) => (uint8[h, w, 3] y) { y = ImageDecoder(x) }"), "decoder.onnx")
    np.save("bytes.npy", np.fromfile("small.png", np.uint8))
    jobs = [(saved(identity(x=("f", [1, 1, side, side])), f"{side}.onnx"), "small.png") for side in (8, 50)]
    for job, too_few in zip([*jobs, (decoder, "bytes.npy")], [1199, 2499, 1199], strict=True):
        assert "limit on pixels" in command("run", *job, "--limit", f"pixels={too_few}", status=1).err
        command("run", *job, "--limit", f"pixels={too_few + 1}")


def test_memory_is_counted_over_all_tensors_and_given_back():
    session = sx.InferenceSession(HUNGRY["ConstantOfShape"][0])
    gc.collect()
    sx.set_limits(memory=1 << 30)
    for _ in range(3):
        kept = session.run(None, {"n": 150 << 20})
        with pytest.raises(sx.OutOfMemoryError, match=r"ConstantOfShape.*limit on memory"):
            session.run(None, {"n": 150 << 20})
        del kept


@pytest.mark.parametrize("op_type", HUNGRY)
def test_a_cap_on_the_address_space_gives_an_error_that_names_the_node(op_type, tmp_path):
    model, n = HUNGRY[op_type]
    job = ["-m", "sardonyx", "run", saved(model, tmp_path / "model.onnx"), f"n={n}"]
    done = capped(job, resource.RLIMIT_AS, 1 << 30, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    assert done.returncode == 1, done.stderr
    assert op_type in done.stderr
    assert "cannot allocate" in done.stderr


def test_data_that_does_not_fit_is_refused(command):
    model = saved(identity(x=("f", ["n", 3])))
    Path("x.csv").write_text("1,2,3\n" * 300_000)
    Path("x.json").write_text(f"[{'[1,2,3],' * 300_000}[1,2,3]]")
    rows = ["--random", "--dim", "n=1000000"]
    for job in ["x.csv"], ["x.json"], ["/dev/zero"], [*rows, "--json"], [*rows, "-o", "y.csv"]:
        assert "limit on memory" in command("run", model, *job, "--limit", "memory=64M", status=1).err


@pytest.mark.parametrize("kernel", SLOW)
def test_a_long_kernel_is_stopped_from_within(kernel):
    """Only an error from inside a kernel names a node."""
    (model, n), options = SLOW[kernel], sx.SessionOptions()
    options.intra_op_num_threads = 1
    session = sx.InferenceSession(model, options)
    # On a busy machine, the time can run out while the kernel's inputs are still being made.
    for seconds in 1, 3, 9:
        with pytest.raises(sx.InterruptedRunError, match="time limit") as raised:
            session.run(None, {"n": n}, sx.RunOptions(timeout=seconds))
        if "node" in str(raised.value):
            return
    pytest.fail("it stopped only between nodes")


def test_a_long_chain_needs_no_deep_stack():
    x, length = np.float32([[0.5, 0.25], [0.125, 0.75]]), 20_000
    [got] = on_a_usual_stack(lambda: through_every_pass(sx.load(chain(length))).run({"x": x}).values())
    np.testing.assert_allclose(got, chained(x, length), rtol=1e-5)
