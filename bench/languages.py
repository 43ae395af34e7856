"""What a call costs from C, Java and R, and whether memory grows over many runs and sessions."""

import argparse
import importlib.util
import os
import subprocess
import tempfile
from pathlib import Path

from suite import build_missing

ROOT = Path(__file__).parents[1]


def shell(command: str, **variables: Path) -> str:
    environment = os.environ | {name: str(path) for name, path in variables.items()}
    environment["ORT_DISABLE_TELEMETRY"] = "1"
    return subprocess.check_output(["bash", "-ec", command], cwd=ROOT, env=environment, text=True).strip()


def onnxruntime_library() -> Path:
    package = importlib.util.find_spec("onnxruntime")
    assert package
    assert package.origin
    return next(Path(package.origin).parent.glob("capi/libonnxruntime.so.*"))


BUILD = """
scripts/build-c "$WORK"
source scripts/onnxruntime-headers.sh
cc -O2 -I "$ONNXRUNTIME_INCLUDE" bench/calls/calls.c -o "$WORK/calls" -ldl
R CMD INSTALL -l "$WORK" bindings/r 2>&1
"""
# The JVM's heap is fixed and touched at the start, so that any growth is the library's.
RUNS = {
    "C": '"$WORK/calls" "$WORK/lib/libonnxruntime.so" "$MODEL"',
    "C, on ONNX Runtime": '"$WORK/calls" "$PEER" "$MODEL"',
    "Java": "java -Xms64m -Xmx64m -XX:+AlwaysPreTouch"
    ' -cp bindings/java/target/sardonyx-*.jar bench/calls/Calls.java "$MODEL"',
    "R": 'R_LIBS="$WORK" Rscript bench/calls/calls.R "$MODEL"',
}


def main() -> None:
    parser = argparse.ArgumentParser("bench/run languages", description=__doc__)
    parser.add_argument("--suite", type=Path, required=True, help="the folder in which the models are kept")
    parser.add_argument("--maven", default="", help="further options for Maven, such as --maven=--offline")
    arguments = parser.parse_args()
    build_missing(arguments.suite, ["tiny_mlp"])
    with tempfile.TemporaryDirectory() as folder:
        shell(f"{BUILD}mvn -q -f bindings/java package -DskipTests {arguments.maven}", WORK=Path(folder))
        model = arguments.suite.resolve() / "tiny_mlp" / "model.onnx"
        for name, command in RUNS.items():
            print(f"{name}:\n{shell(command, WORK=Path(folder), MODEL=model, PEER=onnxruntime_library())}")


if __name__ == "__main__":
    main()
