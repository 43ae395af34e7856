"""The package among signals, forks, pickles and other machines."""

import copy
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import sardonyx as sx
from samples import dense, normal, parse, saved

X = normal(2, 4)
KEPT = Path(__file__).parent / "kept"


def python(code, *arguments):
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_importing_it_imports_no_optional_package():
    code = "import sys, numpy; old = set(sys.modules); import sardonyx; print(*set(sys.modules) - old)"
    packages = {name.split(".")[0] for name in python(code).split()}
    assert packages - sys.stdlib_module_names <= {"sardonyx", "numpy"}


ENDLESS = """g (float x, int64 turns) => (float y) {
    yes = Constant<value = bool {1}>()
    y = Loop(turns, yes, x) <body = step (int64 i, bool go, float v) => (bool on, float u) {
        on = Identity(go)  u = Neg(v) }> }"""


def test_ctrl_c_interrupts_a_run_and_the_session_lives_on(tmp_path):
    code = """if True:
        import os, signal, sys, threading, sardonyx as sx
        signal.signal(signal.SIGINT, signal.default_int_handler)
        session = sx.InferenceSession(sys.argv[1])
        # It can only fire if the run has released the GIL.
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            session.run(None, {"x": 1.0, "turns": 2**62})
        except KeyboardInterrupt:
            print(*session.run(None, {"x": 1.0, "turns": 3}))
    """
    assert python(code, saved(parse(ENDLESS), tmp_path / "model.onnx")) == "-1.0\n"


def test_a_session_works_on_both_sides_of_a_fork(tmp_path):
    code = """if True:
        import os, signal, sys, numpy as np, sardonyx as sx
        session = sx.InferenceSession(sys.argv[1], sx.SessionOptions(intra_op_num_threads=2))
        feed = {"x": np.random.default_rng(0).standard_normal((512, 512), dtype=np.float32)}
        [before] = session.run(None, feed)
        child = os.fork()
        signal.alarm(60)
        same = np.array_equal(session.run(None, feed)[0], before)
        if child == 0:
            os._exit(not same)
        print(same, os.waitpid(child, 0)[1])
    """
    model = parse("g (float[n, n] x) => (float[n, n] y) { y = MatMul(x, x) }")
    assert python(code, saved(model, tmp_path / "model.onnx")) == "True 0\n"


def test_a_fork_during_other_threads_runs_does_not_hang_the_child(tmp_path):
    """The threads nearly always hold the lock of the random stream, and now and then the others."""
    code = """if True:
        import os, signal, sys, threading, numpy as np, sardonyx as sx
        session, feed = sx.InferenceSession(sys.argv[1]), {"x": np.zeros(50_000, np.float32)}
        def serve():
            while True:
                session.run(None, feed)
        for _ in range(3):
            threading.Thread(target=serve, daemon=True).start()
        for _ in range(20):
            if (child := os.fork()) == 0:
                signal.alarm(60)
                os._exit(not 0.9 < session.run(None, feed)[0].std() < 1.1)
            if status := os.waitpid(child, 0)[1]:
                break
        os._exit(status != 0)
    """
    python(code, saved(parse("g (float[n] x) => (y) { y = RandomNormalLike(x) }"), tmp_path / "model.onnx"))


@pytest.mark.parametrize(
    "nodes",
    [
        "h = Tanh(x)  y = Slice(h, zero, one)",
        "h = Tanh(x)  s = SplitToSequence(h)  y = SequenceAt(s, first)",
        """y = Loop(turns, "") <body = b (int64 i, bool c) => (bool on, float[] row) {
            on = Identity(c)  k = Cast <to = 1> (i)  h = Add(x, k)  row = Slice(h, zero, one) }>""",
    ],
)
def test_a_small_output_keeps_no_large_buffer_alive(nodes, tmp_path):
    code = """if True:
        import sys, numpy as np, sardonyx as sx
        sx.set_limits(memory=12 << 20)
        session, feed = sx.InferenceSession(sys.argv[1]), {"x": np.ones((64, 4096), np.float32)}
        kept = [session.run(None, feed) for _ in range(16)]
    """
    weights = {"zero": np.array([0]), "one": np.array([1]), "first": np.array(0), "turns": np.array(16)}
    python(code, saved(parse(f"g (float[n, m] x) => (y) {{ {nodes} }}", **weights), tmp_path / "model.onnx"))


def test_pickles_hold_their_external_weights(tmp_path):
    w, folder = normal(4, 300_000), tmp_path / "model"
    folder.mkdir()
    proto = parse("g (float[n, 4] x) => (float[n, 300000] y) { h = MatMul(x, w) y = Relu(h) }", w=w)
    onnx.save(proto, folder / "model.onnx", save_as_external_data=True)
    options = sx.SessionOptions(intra_op_num_threads=1)
    options.add_free_dimension_override_by_name("n", 2)
    originals = (
        sx.load(folder / "model.onnx"),
        sx.InferenceSession(folder / "model.onnx", options, outputs=["h"]),
    )
    options.intra_op_num_threads = 5
    pickled = pickle.dumps(originals)
    shutil.rmtree(folder)
    model, session = pickle.loads(pickled)
    np.testing.assert_allclose(copy.deepcopy(model).run({"x": X})["y"], np.maximum(X @ w, 0), atol=1e-5)
    np.testing.assert_allclose(session.run(None, {"x": X})[0], X @ w, atol=1e-5)
    assert (session.get_inputs()[0].shape, session.get_session_options().intra_op_num_threads) == ([2, 4], 1)


def test_a_session_whose_file_has_changed_runs_but_does_not_pickle(tmp_path):
    w = normal(4, 300_000)
    path = saved(
        parse("g (float[n, 4] x) => (float[n, 300000] y) { y = MatMul(x, w) }", w=w), tmp_path / "m.onnx"
    )
    session = sx.InferenceSession(path)
    path.write_bytes(b"other")
    np.testing.assert_allclose(session.run(None, {"x": X})[0], X @ w, atol=1e-5)
    with pytest.raises(sx.FileError, match="changed"):
        pickle.dumps(session)


def test_the_kept_pickle_opens_and_a_later_format_is_refused():
    model, session = pickle.loads((KEPT / "pickle_v1.pkl").read_bytes())
    expected = X @ dense()[1]
    np.testing.assert_allclose(model.run({"x": X})["y"], np.maximum(expected, 0), atol=1e-6)
    np.testing.assert_allclose(session.run(None, {"x": X})[0], expected, atol=1e-6)
    restore, (version, *parts) = model.__reduce__()
    with pytest.raises(sx.FormatError, match="upgrade"):
        restore(version + 1, *parts)
