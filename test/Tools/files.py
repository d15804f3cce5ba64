"""No tool loses a file, and each reads text as editors save it."""

# RUN: rm -rf %t && mkdir %t && cd %t && %python %s

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import safetensors.numpy

SOURCE = """func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = arith.addf %x, %x : tensor<4xf32>
  return %y : tensor<4xf32>
}
"""
SCRIPT = """module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    transform.annotate %root "test.edited" : !transform.any_op
    transform.yield
  }
}
"""
RUN = "fusion-run --device=sim"
TOOLS = "fusion-compile", "fusion-opt", RUN
PRELOAD = "--transform-preload-library=transform-library-paths=script.mlir --transform-interpreter"


def shell(command, status=0):
    done = subprocess.run(["bash", "-c", command], capture_output=True, check=False)
    assert done.returncode == status, (command, done.stderr)
    return done


def snapshot():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refuses(command, message):
    before = snapshot()
    assert message in shell(command, 1).stderr.decode(), command
    assert snapshot() == before, command


Path("p.mlir").write_text(SOURCE)
Path("script.mlir").write_text(SCRIPT)
Path("broken.mlir").write_text("broken")
np.save("x.npy", np.float32([1, 2, 3, 4]))
safetensors.numpy.save_file({"arg0": np.zeros(4, np.float32)}, "w.safetensors")
shell("mkdir 100% && ln -s p.mlir soft && ln p.mlir hard && ln -s . here && ln -s new dangling")
shell(f"{RUN} p.mlir --tune=t.json --tune-candidates=0 && echo old > old")

# An output is no input, by any name.
for tool in TOOLS:
    for name in "p.mlir", "100%/../p.mlir", "here/soft", "hard":
        refuses(f"{tool} p.mlir -o {name}", f"cannot write '{name}': it is the input 'p.mlir'")
    refuses(f"{tool} - -o p.mlir < p.mlir", "it is the input '-'")
    refuses(f"{tool} broken.mlir -o old", "error:")
for command in (
    "fusion-compile p.mlir -o new --explain-graph=soft",
    "fusion-compile p.mlir --tuning=t.json -o t.json",
    "fusion-opt p.mlir '--fusion-apply-tuning=arch=sm_90 file=t.json' -o t.json",
    f"fusion-opt p.mlir {PRELOAD} -o script.mlir",
    f"{RUN} p.mlir --report=p.mlir",
    f"{RUN} p.mlir --tune=p.mlir",
    f"{RUN} p.mlir --tuning=t.json --report=t.json",
    f"{RUN} p.mlir --input=x.npy -o x.npy",
    f"{RUN} p.mlir --input=w.safetensors:arg0 -o w.safetensors",
):
    refuses(command, "it is the input")
for command in (
    "fusion-compile p.mlir -o new --explain-graph=./new",
    f"{RUN} p.mlir -o new --report=dangling",
    f"{RUN} p.mlir --tune=new --report=here/new",
):
    refuses(command, "it is named twice")

# A result in place may replace its argument's file.
in_place = SOURCE.replace("-> tensor<4xf32>", "-> (tensor<4xf32> {fusion.in_place = 0})")
Path("step.mlir").write_text(in_place)
shell(f"{RUN} step.mlir --input=x.npy -o x.npy")
assert np.load("x.npy").tolist() == [2, 4, 6, 8]

# Links, pipes, devices and descriptors stay what they are, and a file keeps its permissions.
os.mkfifo("pipe")
for tool in TOOLS:
    expected = shell(f"{tool} p.mlir -o -").stdout
    shell(f"rm -f new && {tool} p.mlir -o dangling && chmod 600 new && {tool} p.mlir -o dangling")
    assert Path("new").read_bytes() == expected and Path("new").stat().st_mode & 0o777 == 0o600
    shell(f"{tool} p.mlir -o 100%/{'n' * 255}")
    assert shell(f"{tool} p.mlir -o pipe >&2 & timeout 60 cat pipe; wait").stdout == expected
    shell(f"echo old > log && {tool} p.mlir -o /dev/stdout >> log")
    shell(f"{tool} p.mlir -o /dev/fd/3 3>> log")
    assert Path("log").read_bytes() == b"old\n" + 2 * expected
    refuses(f"{tool} p.mlir -o /dev/full", "cannot write '/dev/full': No space left on device")
    assert Path("dangling").is_symlink() and Path("pipe").is_fifo()
shell(f"rm new && {RUN} p.mlir --tune=dangling --tune-candidates=0")
assert Path("dangling").is_symlink() and json.loads(Path("new").read_text())["choices"]

# A tool whose reader has gone ends quietly, and leaves no temporary file.
reader, writer = os.pipe()
os.close(reader)
for command in (
    "fusion-compile p.mlir --explain -o unwanted",
    f"{RUN} p.mlir",
    *(f"{tool} p.mlir -o -" for tool in TOOLS[:2]),
):
    done = subprocess.run(command.split(), stdout=writer, stderr=subprocess.PIPE, check=False)
    assert done.returncode != 0 and not done.stderr, (command, done.stderr)
    assert not list(Path().glob("*.tmp")), command

# A run that fails replaces nothing. The fast mode takes a huge divisor to be infinite.
Path("div.mlir").write_text(SOURCE.replace("addf", "divf"))
np.save("huge.npy", np.float32([3e38] * 4))
refuses(f"{RUN} div.mlir --math=fast --input=huge.npy --check -o old", "differs from the reference")
Path("gather.mlir").write_text("""
  func.func @f(%x: tensor<4xf32>, %at: tensor<1xi32>) -> tensor<1xf32> {
    %y = fusion.gather %x[%at] : tensor<4xf32>[tensor<1xi32>] to tensor<1xf32>
    return %y : tensor<1xf32>
  }""")
np.save("at.npy", np.int32([4]))
bad_index = f"{RUN} gather.mlir --input=x.npy --input=at.npy -o old --report=report.json"
shell(bad_index, 1)
assert json.loads(Path("report.json").read_text())["bad_index"]
refuses(bad_index, "note: the run failed, so 'old' is left as it was")

# A byte order mark changes nothing.
COMMANDS = (
    "fusion-compile p.mlir --tuning=t.json -o -",
    f"{RUN} p.mlir --tuning=t.json -o -",
    f"fusion-opt p.mlir {PRELOAD}",
)
clean = [shell(command).stdout for command in COMMANDS]
assert b"edited" in clean[2]
texts = {Path(name): Path(name).read_text() for name in ("p.mlir", "t.json", "script.mlir")}
for encoding in "utf-8-sig", "utf-16":
    for path, text in texts.items():
        path.write_text(text, encoding, newline="\r\n")
    assert [shell(command).stdout for command in COMMANDS] == clean, encoding
