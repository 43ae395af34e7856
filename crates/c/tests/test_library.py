"""Runs the C++ tests on sardonyx and, to show that they ask for the right things, on ONNX Runtime."""

import ctypes
import importlib.util
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from models import write_models

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
INCLUDE = Path(os.environ["ONNXRUNTIME_INCLUDE"])
OURS = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"), "debug", "libsardonyx_c.so").resolve()
[THEIRS] = Path(importlib.util.find_spec("onnxruntime").origin).parent.glob("capi/libonnxruntime.so.*")
COMPILER = [os.environ.get("CXX", "c++"), "-std=c++17", "-fsanitize=address", "-Wall", "-Wextra", "-Werror"]
INVALID_ARGUMENT, NOT_IMPLEMENTED = 2, 9


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    folder = tmp_path_factory.mktemp("objects")

    def compiled(source):
        made = folder / f"{source.stem}.o"
        subprocess.run([*COMPILER, "-g1", "-isystem", INCLUDE, "-c", source, "-o", made], check=True)
        return made

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(compiled, [ROOT / "examples/classify.cc", *HERE.glob("*.cc")]))


def run_on(library, objects, folder, *arguments):
    for name in "libonnxruntime.so", "libonnxruntime.so.1":
        (folder / name).symlink_to(library)
    linked = [f"-L{folder}", "-lonnxruntime", f"-Wl,-rpath,{folder}", "-rdynamic", "-pthread"]
    subprocess.run([*COMPILER, *objects, *linked, "-o", folder / "program"], check=True)
    environment = os.environ | {"ASAN_OPTIONS": f"detect_leaks={int(library == OURS)}"}
    done = subprocess.run(
        ["./program", *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("library", [OURS, THEIRS], ids=["sardonyx", "onnxruntime"])
def test_the_api(library, objects, tmp_path):
    write_models(tmp_path)
    assert run_on(library, objects[1:], tmp_path).startswith("sardonyx") == (library == OURS)


def test_the_example(objects, tmp_path):
    assert run_on(OURS, objects[:1], tmp_path, ROOT / "examples/digits.onnx") == "7\n"


def declared_functions():
    """The name of each function of the table, in order, and whether it returns a status."""
    header = re.sub(r"/\*.*?\*/|//[^\n]*", "", (INCLUDE / "onnxruntime_c_api.h").read_text(), flags=re.S)
    for text in header.partition("struct OrtApi {")[2].partition("\n};")[0].split(";"):
        if found := re.search(
            r"(?:ORT_API2_STATUS\(|ORT_API_CALL\s*\*|ORT_CLASS_RELEASE\(|ORT_API_T\([^,]+,)\s*(\w+)", text
        ):
            yield found[1], "ORT_API2_STATUS" in text


def test_every_function_takes_null_pointers():
    pointer = ctypes.c_void_p
    library = ctypes.CDLL(str(OURS))
    library.OrtGetApiBase.restype = ctypes.POINTER(pointer)
    table = ctypes.CFUNCTYPE(ctypes.POINTER(pointer), ctypes.c_uint32)(library.OrtGetApiBase()[0])(24)
    code_of = ctypes.CFUNCTYPE(ctypes.c_int, pointer)(table[1])
    message_of = ctypes.CFUNCTYPE(ctypes.c_char_p, pointer)(table[2])
    functions = list(declared_functions())
    assert len(functions) > 400
    for place, (name, has_status) in enumerate(functions):
        # The caller removes the arguments, so a function may be given more than it takes.
        status = ctypes.CFUNCTYPE(pointer, *[pointer] * 12)(table[place])(*[None] * 12)
        if has_status and name != "ReleaseAvailableProviders":
            assert code_of(status) in (INVALID_ARGUMENT, NOT_IMPLEMENTED), name
            assert code_of(status) == INVALID_ARGUMENT or name in message_of(status).decode(), name


def test_the_library_stays_loaded_for_its_threads():
    program = f"""
import _ctypes, ctypes
_ctypes.dlclose(ctypes.CDLL({str(OURS)!r})._handle)
assert "libsardonyx_c" in open("/proc/self/maps").read()"""
    subprocess.run([sys.executable, "-c", program], check=True)
