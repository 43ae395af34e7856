"""Full disks, kills, damaged files, and many threads whose runs partly fail."""

import contextlib
import os
import resource
import signal
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sardonyx as sx
from samples import damaged, identity, normal, parse, saved
from test_conformance import ALL_CASES

from .demands import capped
from .load import mixed_jobs, mixed_model, outcome_of


def weighted(value):
    graph = "g (float[1] x) => (float[300000] y) { y = Mul(x, w) }"
    return sx.load(parse(graph, w=np.full(300_000, value, np.float32)))


def value_in(path):
    [value] = np.unique(sx.load(path).run({"x": np.ones(1, np.float32)})["y"])
    return value


@pytest.mark.parametrize("external", [False, True])
def test_a_full_disk_leaves_the_old_model_and_nothing_else(tmp_path, external):
    weighted(1).save(tmp_path / "model.onnx", external_data=external)
    weighted(2).save(tmp_path / "new.onnx")
    before = sorted(tmp_path.iterdir())
    job = ["-m", "sardonyx", "simplify", "new.onnx", "-o", "model.onnx", *["--external-data"] * external]
    done = capped(job, resource.RLIMIT_FSIZE, 100_000, cwd=tmp_path)
    assert (done.returncode, "cannot write model.onnx" in done.stderr) == (1, True), done.stderr
    assert (sorted(tmp_path.iterdir()), value_in(tmp_path / "model.onnx")) == (before, 1)


SAVE_FOREVER = """
import itertools, sys, sardonyx as sx
for model in itertools.cycle([sx.load("a.onnx"), sx.load("b.onnx")]):
    model.save("model.onnx", external_data=True)
    print(flush=True)
"""


def test_at_every_moment_of_a_save_the_model_goes_with_its_data(tmp_path):
    """A stopped process leaves on disk what a killed one would. The second model has its weight elsewhere."""
    weighted(1).save(tmp_path / "a.onnx")
    graph = "g (float[1] x) => (float[300000] y) { m = ReduceMax(first)  y = Mul(w, m) }"
    saved(
        parse(graph, first=np.full(9000, 2, np.float32), w=np.full(300_000, 3, np.float32)),
        tmp_path / "b.onnx",
    )
    with subprocess.Popen(
        [sys.executable, "-c", SAVE_FOREVER], cwd=tmp_path, stdout=subprocess.PIPE
    ) as saver:
        try:
            saver.stdout.readline()
            seen, moments = set(), 0
            while moments < 300 or len(seen) < 2:
                saver.send_signal(signal.SIGSTOP)
                assert os.WIFSTOPPED(os.waitpid(saver.pid, os.WUNTRACED)[1])
                seen.add(value_in(tmp_path / "model.onnx"))
                saver.send_signal(signal.SIGCONT)
                normal(100, 1 + moments % 300)
                moments += 1
        finally:
            saver.kill()
    assert seen | {value_in(tmp_path / "model.onnx")} == {1, 6}


def test_a_load_during_saves_mixes_no_models(tmp_path):
    """Either graph with the other's weights gives neither 5 nor 35. Two processes save at once."""
    for name, operator, first, second in ("a", "Add", 2, 3), ("b", "Mul", 5, 7):
        graph = f"g (float[1] x) => (float[9000] y) {{ y = {operator}(v, w) }}"
        saved(
            parse(graph, v=np.full(9000, first, "f"), w=np.full(9000, second, "f")), tmp_path / f"{name}.onnx"
        )
    with contextlib.ExitStack() as stack:
        for _ in range(2):
            saver = subprocess.Popen(
                [sys.executable, "-c", SAVE_FOREVER], cwd=tmp_path, stdout=subprocess.PIPE
            )
            stack.enter_context(saver)
            stack.callback(saver.kill)
            saver.stdout.readline()
        seen = []
        for _ in range(1500):
            with contextlib.suppress(sx.FileError):
                seen.append(value_in(tmp_path / "model.onnx"))
    assert seen
    assert set(seen) <= {5, 35}


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=lambda stop: stop.name)
def test_a_signal_leaves_no_temporary_file(tmp_path, stop):
    """The archive is a pipe, so the command waits with a part of it unpacked."""
    (scratch := tmp_path / "scratch").mkdir()
    os.mkfifo(archive := tmp_path / "zoo.tar")
    command = [sys.executable, "-m", "sardonyx", "verify", archive]
    member = tarfile.TarInfo("model.onnx")
    member.size = 1 << 20
    with (
        subprocess.Popen(command, env={**os.environ, "TMPDIR": scratch}) as job,
        archive.open("wb", 0) as pipe,
    ):
        pipe.write(member.tobuf() + bytes(1 << 19))
        [unpacked] = scratch.iterdir()
        assert unpacked.stat().st_mode & 0o077 == 0
        job.send_signal(stop)
        assert job.wait() == -stop
    assert not list(scratch.iterdir())


def test_ctrl_c_during_a_save_leaves_no_temporary_file(tmp_path):
    saved(parse("g () => (float[n] y) { y = Neg(w) }", w=np.ones(1 << 24, "f")), tmp_path / "model.onnx")
    command = [sys.executable, "-m", "sardonyx", "edit", "model.onnx", "--external-data", "-o", "model.onnx"]
    with subprocess.Popen(command, cwd=tmp_path) as job:
        while job.poll() is None and not list(tmp_path.glob(".*")):
            pass
        job.send_signal(signal.SIGINT)
    assert not list(tmp_path.glob(".*"))
    assert sx.load(tmp_path / "model.onnx").weights["w"].all()


@pytest.mark.parametrize("part", range(4))
def test_damaged_conformance_models_crash_nothing(command, tmp_path, part):
    sx.set_limits(memory=1 << 30)
    path, statuses = tmp_path / "model.onnx", set()
    for case in ALL_CASES[part::4]:
        path.write_bytes(next(damaged(case.model.SerializeToString(), 1)))
        statuses.add(command("run", path, "--random", "--timeout", 1, status=None).status)
        command("check", path, status=None)
        command("convert", path, "--opset", 11 + 5 * part, "-o", os.devnull, status=None)
    assert statuses == {0, 1}


def test_threads_get_the_bits_and_errors_of_one():
    session, jobs = sx.InferenceSession(mixed_model()), mixed_jobs(200)
    alone = [outcome_of(session, job) for job in jobs]
    assert {type(outcome) for outcome in alone} == {bytes, str}
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda job: outcome_of(session, job), jobs * 20)) == alone * 20


def test_names_and_strings_cannot_steer_the_terminal(command):
    odd = "a\nforged\x1b[2J\x9b\u202e\u2028\r"
    model = identity(**{odd: (object, [odd])})
    model.doc_string = model.graph.name = model.producer_name = odd
    model.metadata_props.add(key=odd, value=odd)
    other = saved(parse("g (float[1] x) => (float[1] y) { y = Neg(x) }"), "other.onnx")
    np.save("x.npy", np.array([odd]))
    path = saved(model)
    model.graph.node[0].op_type = model.graph.node[0].name = odd
    unknown = saved(model, "unknown.onnx")
    jobs = [("run", path, "x.npy"), ("run", path), ("bench", path, "--profile"), ("diff", path, other)]
    jobs += [(job, unknown) for job in ("inspect", "ops", "check", "run")] + [("inspect", unknown, "--nodes")]
    for job in jobs:
        outcome = command(*job, status=None)
        lines = (outcome.out + outcome.err).split("\n")
        assert all(line.isprintable() and not line.startswith("forged") for line in lines), job


def test_no_string_or_name_becomes_a_formula(command, tmp_path):
    texts = ["=1+1", " +1", "\t-1", "@A1", "\uff1d1"]
    np.save("x.npy", np.array(texts))
    command("run", saved(identity(**{"=x": (object, ["n"])})), "x.npy", "-o", "out.csv")
    assert (tmp_path / "out.csv").read_text("utf-8").splitlines() == [
        f"'{text}" for text in ["=x_out", *texts]
    ]
