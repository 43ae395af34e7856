"""`serve`, against tritonclient, the protocol's specification and NumPy."""

import contextlib
import gzip
import http.client
import json
import re
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tritonclient.http as triton
from prometheus_client.parser import text_string_to_metric_families
from skl2onnx import to_onnx
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from samples import NUMPY_TYPES, assert_same, damaged, dense, identity, normal, parse, saved, slow

TYPES = [dtype for dtype in NUMPY_TYPES if dtype.kind != "c"] + [np.dtype(object)]
TABLE = normal(50, 3)
IRIS = load_iris(return_X_y=True)
# The products keep a run busy, so that other requests queue behind it.
LOOKUP = """g (int64[n, k] ids, float scale) => (float[n, k, 3] y, float[n] busy) <int64[1] one = {1}> {
    rows = Gather(table, ids)  y = Mul(rows, scale)
    f = Cast <to = 1> (ids)  s = ReduceSum(f, one)  a = MatMul(s, wide)  b = MatMul(a, square)
    c = MatMul(b, square)  busy = ReduceSum <keepdims = 0> (c, one) }"""


class Client:
    def __init__(self, process):
        self.process, self.said = process, ""
        while not (found := re.search(r"http://127\.0\.0\.1:(\d+)", self.said)):
            line = process.stderr.readline()
            assert line, self.said
            self.said += line
        self.port = int(found[1])

    def send(self, method, path, body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request(
            method, path, body, {name.replace("_", "-"): value for name, value in headers.items()}
        )
        return connection

    def ask(self, *request, **headers):
        with contextlib.closing(self.send(*request, **headers)) as connection:
            return answer_of(connection)

    def infer(self, model, **arrays):
        return self.ask("POST", f"/v2/models/{model}/infer", message(**arrays))

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.ask("GET", "/metrics")[1])
        samples = (sample for family in families for sample in family.samples)
        return sum(
            own.value
            for own in samples
            if own.name == f"sardonyx_{name}" and labels.items() <= own.labels.items()
        )

    def wait_for(self, value, name, **labels):
        for _ in range(6000):
            if self.metric(name, **labels) == value:
                return
            time.sleep(0.01)
        pytest.fail(f"{name} is not {value}")


def answer_of(connection):
    response = connection.getresponse()
    body = response.read().decode()
    return response.status, json.loads(body) if response.headers[
        "Content-Type"
    ] == "application/json" else body


def message(**arrays):
    def tensor(name, array):
        return {
            "name": name,
            "shape": array.shape,
            "datatype": np_to_triton_dtype(array.dtype),
            "data": array.ravel().tolist(),
        }

    return json.dumps({"inputs": [tensor(name, np.asarray(array)) for name, array in arrays.items()]})


def first_output(answer):
    status, body = answer
    assert status == 200, body
    return np.reshape(body["outputs"][0]["data"], body["outputs"][0]["shape"])


@contextlib.contextmanager
def serving(*arguments):
    command = [sys.executable, "-m", "sardonyx", "serve", "--port", "0", *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield Client(process)
        finally:
            process.kill()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    tree = DecisionTreeClassifier(max_depth=2, random_state=0).fit(*IRIS)
    models = {
        "dense": dense()[0],
        "lookup": parse(LOOKUP, table=TABLE, wide=normal(1, 1500), square=normal(1500, 1500)),
        "centred": parse("g (float[n] x) => (float[n] y) { m = ReduceMean(x)  y = Sub(x, m) }"),
        "my tree": to_onnx(tree, IRIS[0][:1].astype("f4"), target_opset=17),
        **{dtype.name: identity(x=(dtype, ["n", 2])) for dtype in TYPES},
    }
    files = [saved(model, folder / f"{name}.onnx") for name, model in models.items()]
    saved(dense()[0], folder / "in_folder" / "model.onnx")
    with serving(*files, folder / "in_folder", f"renamed={files[0]}", "--max-body", "1M") as client:
        client.tree = tree
        yield client


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        yield client


def triton_input(name, array, binary=True):
    tensor = triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
    return tensor.set_data_from_numpy(array, binary)


def test_tritonclient_reads_health_and_metadata(client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert [client.is_model_ready(name) for name in ("in_folder", "renamed", "my tree", "other")] == [
        True
    ] * 3 + [False]
    assert [client.is_model_ready("dense", version) for version in "12"] == [True, False]
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    assert client.get_model_metadata("dense") == {
        "name": "dense",
        "versions": ["1"],
        "platform": "onnx_onnxv1",
        "inputs": [{"name": "x", "datatype": "FP32", "shape": [-1, 4]}],
        "outputs": [{"name": "y", "datatype": "FP32", "shape": [-1, 3]}],
    }


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_tritonclient_gets_every_type_back_in_both_encodings(client, dtype, binary):
    if dtype.kind == "f":
        values = [np.finfo(dtype).max, np.finfo(dtype).smallest_subnormal, np.nan, -np.inf, 0.1, -0.0]
    elif dtype.kind in "iu":
        values = [np.iinfo(dtype).min, np.iinfo(dtype).max]
    else:
        values = [True, False] if dtype.kind == "b" else ["", 'Ünï "NaN" \0\n🐈']
    x, wanted = np.array(values, dtype).reshape(-1, 2), triton.InferRequestedOutput("x_out", binary)
    result = client.infer(dtype.name, [triton_input("x", x, binary)], outputs=[wanted], request_id="ab")
    assert result.get_response()["id"] == "ab"
    got = result.as_numpy("x_out")
    if dtype.kind == "O":
        assert [text.decode() if binary else text for text in got.flat] == values
    else:
        assert_same(got, x)


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_tritonclient_mixes_encodings_and_compresses(client, compression):
    ids, scale = np.array([[3, 49]]), np.array(2, "f4")
    inputs = [triton_input("scale", scale, False), triton_input("ids", ids)]
    result = client.infer("lookup", inputs, request_compression_algorithm=compression)
    assert_same(result.as_numpy("y"), TABLE[ids] * 2)
    with pytest.raises(InferenceServerException, match="classification"):
        client.infer("lookup", inputs, outputs=[triton.InferRequestedOutput("y", class_count=2)])


def test_a_classifiers_maps_go_out_as_a_matrix(server, client):
    result = client.infer("my tree", [triton_input("X", IRIS[0].astype("f4"))])
    np.testing.assert_allclose(
        result.as_numpy("output_probability"), server.tree.predict_proba(IRIS[0]), atol=1e-6
    )
    assert result.get_output("output_probability")["parameters"]["classes"] == "[0,1,2]"


def dense_request(**changes):
    return json.dumps(
        {"inputs": [{"name": "x", "shape": [2, 4], "datatype": "FP32", "data": [1] * 8} | changes]}
    )


def test_data_may_be_nested(server):
    answer = server.ask("POST", "/v2/models/dense/versions/1/infer", dense_request(data=[[1] * 4] * 2))
    np.testing.assert_allclose(first_output(answer), np.maximum(np.ones((2, 4)) @ dense()[1], 0), atol=1e-6)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("{", "not an inference request"),
        ("{}", "missing field `inputs`"),
        ('{"inputs": []}', 'input "x" is missing'),
        (dense_request(name="z"), '"z"'),
        (dense_request(datatype="FP64"), "the model takes FP32"),
        (dense_request(shape=[4, 2]), "the model takes [batch, 4]"),
        (dense_request(shape=[-1, 4]), "-1"),
        (dense_request(shape=[2**40, 2**40]), 'input "x"'),
        (dense_request(shape=[1] * 10_000), "too many axes"),
        (dense_request(shape=[10**8, 0], data=[]), "too large for a tensor without elements"),
        (dense_request(shape=[2**40, 4]), "its data has 8"),
        (dense_request(data=[1] * 9), "its data has 9"),
        (dense_request(data=[[1] * 2] * 4), "nested as [4, 2]"),
        (dense_request(data=[[1] * 3, [1] * 5]), "a list has 5 items"),
        (dense_request(data=[1] * 7 + [None]), "element 7: invalid type: null"),
        (dense_request(data=["1"] * 8), '"1" is not a number'),
        (dense_request(data=[1e39] * 8), "outside the range of float32"),
        (dense_request(data=None), "needs either"),
        (dense_request(data=None, parameters={"binary_data_size": 32}), "0 bytes are left"),
        (dense_request()[:-1] + ', "outputs": [{"name": "w"}]}', 'no output named "w"'),
        (dense_request(data="deep").replace('"deep"', "[" * 100_000 + "]" * 100_000), "recursion"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_request_gets_a_4xx_that_names_its_cause(server, body, cause):
    status, answer = server.ask("POST", "/v2/models/dense/infer", body)
    assert status == 400 or (status, 2**40) == (413, json.loads(body)["inputs"][0]["shape"][1])
    assert cause in answer["error"]


def test_damaged_binary_requests_never_give_a_5xx(server):
    tensor = {"name": "x", "shape": [1, 2], "datatype": "BYTES", "parameters": {"binary_data_size": 11}}
    header = json.dumps({"inputs": [tensor]}).encode()
    for body in damaged(header + b"\1\0\0\0a\2\0\0\0bc", 300):
        status, _ = server.ask(
            "POST", "/v2/models/object/infer", body, Inference_Header_Content_Length=len(header)
        )
        assert status in (200, 400)


def test_wrong_paths_methods_and_sizes_get_their_own_statuses(server):
    infer = "/v2/models/dense/infer"
    assert server.ask("GET", infer)[0] == 405
    assert server.ask("GET", "/v1")[0] == 404
    assert "the server has" in server.ask("POST", "/v2/models/dens/infer", b" " * 5_000_000)[1]["error"]
    assert server.ask("POST", infer, b"{}", Content_Encoding="br")[0] == 415
    assert server.ask("POST", infer, Content_Length=10**12)[0] == 413
    assert server.ask("POST", infer, b" " * 20_000_000)[0] == 413
    assert server.ask("POST", infer, iter([b" " * 100_000] * 20))[0] == 413
    assert server.ask("POST", infer, gzip.compress(b" " * 20_000_000), Content_Encoding="gzip")[0] == 413


def test_joined_requests_get_their_own_rows_and_a_bad_one_fails_alone(server):
    def check(seed):
        generator = np.random.default_rng(seed)
        ids, scale = generator.integers(0, 50, generator.integers(1, 3, 2)), np.float32(seed % 2 + 1)
        if seed % 10 == 0:
            ids[0, 0] = 1000 + seed
            status, body = server.infer("lookup", ids=ids, scale=scale)
            assert (status, re.findall(r"\b1\d\d\d\b", body["error"])) == (400, [str(ids[0, 0])])
        else:
            assert_same(
                first_output(server.infer("lookup", ids=ids, scale=scale)).astype("f4"), TABLE[ids] * scale
            )

    with ThreadPoolExecutor(32) as pool:
        list(pool.map(check, range(600)))
    assert server.metric("batch_requests_bucket", model="lookup", le="1") < server.metric(
        "batch_requests_count", model="lookup"
    )
    assert server.metric("requests_total", model="lookup", code="400") >= 60


def test_a_model_that_mixes_rows_runs_each_request_alone(server):
    assert "centred: its requests are not joined into batches" in server.said
    with ThreadPoolExecutor(16) as pool:
        answers = pool.map(
            lambda start: server.infer("centred", x=np.float32([start, start + 2])), range(200)
        )
    assert all(first_output(answer).tolist() == [-1, 1] for answer in answers)
    assert server.metric("batch_requests_bucket", model="centred", le="1") == 200


SLOW = "POST", "/v2/models/slow/infer"
ENDLESS = """g (int64 turns) => (float y) <float zero = {0}, float one = {1}, bool yes = {1}> {
    y = Loop(turns, yes, zero) <body = turn (int64 i, bool going, float sum) => (bool on, float next) {
        on = Identity(going)  next = Add(sum, one) }> }"""


def start_endless(server):
    """The connections of a request that runs and of one that waits behind it."""
    connections = []
    for gauge in "runs_in_progress", "queued_requests":
        connections.append(server.send(*SLOW, message(turns=2**60)))
        server.wait_for(1, gauge)
    return connections


def test_a_full_queue_gives_503_and_a_client_that_leaves_cancels_its_run(tmp_path):
    with serving(saved(parse(ENDLESS), tmp_path / "slow.onnx"), "--threads", 1, "--max-queue", 1) as server:
        connections = start_endless(server)
        assert server.infer("slow", turns=3)[0] == 503
        assert server.ask("GET", "/v2/health/ready")[0] == 200
        for connection, gauge in zip(connections[::-1], ["queued_requests", "runs_in_progress"], strict=True):
            connection.close()
            server.wait_for(0, gauge)
        server.wait_for(2, "requests_total", code="499")
        assert first_output(server.infer("slow", turns=3)) == 3


def test_unread_answers_count_against_the_limit_on_bodies(tmp_path):
    graph = "g (int64[1] size) => (uint8[n] y) { y = ConstantOfShape <value = uint8[1] {7}> (size) }"
    with serving(saved(parse(graph), tmp_path / "slow.onnx"), "--max-body", "1M") as server:
        large = json.dumps(
            json.loads(message(size=[100 << 20])) | {"parameters": {"binary_data_output": True}}
        )
        with contextlib.closing(server.send(*SLOW, large)):
            server.wait_for(1, "requests_total", code="200")
            assert server.infer("slow", size=[2])[0] == 503
        while (answer := server.infer("slow", size=[2]))[0] == 503:
            time.sleep(0.01)
        assert first_output(answer).tolist() == [7, 7]


def test_a_long_run_gives_504(tmp_path):
    with serving(saved(slow(), tmp_path / "slow.onnx"), "--timeout", 0.05) as server:
        status, body = server.infer("slow", x=np.zeros((512, 512), "f4"))
        assert (status, "time limit" in body["error"]) == (504, True)


def test_sigterm_finishes_the_requests_in_hand(tmp_path):
    with serving(saved(parse(ENDLESS), tmp_path / "slow.onnx"), "--threads", 1) as server:
        endless = start_endless(server)
        waiting, idle = (
            server.send(*SLOW, message(turns=5)),
            socket.create_connection(("127.0.0.1", server.port)),
        )
        server.wait_for(2, "queued_requests")
        server.process.terminate()
        with contextlib.closing(idle):
            assert idle.recv(1) == b""
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", server.port))
        for connection in endless:
            connection.close()
        with contextlib.closing(waiting):
            assert first_output(answer_of(waiting)) == 5
        assert server.process.wait() == 0


def test_what_cannot_be_served_is_refused_at_the_start(command, server):
    saved(dense()[0], "a/model.onnx")
    saved(dense()[0], "b/model.onnx")
    assert (
        'two models would be named "model"'
        in command("serve", "a/model.onnx", "b/model.onnx", "--port", 0, status=1).err
    )
    assert "cannot carry" in command("serve", saved(identity(x=("c8", [1]))), "--port", 0, status=1).err
    assert "--port" in command("serve", "a", "--port", server.port, status=1).err
