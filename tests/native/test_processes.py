"""Kernels in forked processes, and on processors that lack features of their model."""

import subprocess
import sys

import llvmlite.binding as llvm
import pytest

from nsc.jit import engine

FORK = """
import os, signal, sys
import numpy as np, torch

def prepare():
    import nsc
    data = nsc.Dataset().add_queries("last", {"k": np.arange(256)}, terms="k")
    events = {"k": np.arange(256).repeat(50), "v": np.ones((12800, 8))}
    data.add_sequence("x", events, key="k", values="v")
    template = nsc.Template(nsc.modules.GRU(8, 32, "h", "x", final="last")())
    model = nsc.compile(template, backend="native")
    return model, model.ground(data)

torch.set_num_threads(2)
prepared = prepare() if sys.argv[1] == "parent" else None
torch.ones(1_000_000).sum()  # starts torch's threads
if os.fork() == 0:
    signal.alarm(120)
    model, ground = prepared or prepare()
    model(ground).sum().backward()
    os._exit(0)
assert os.wait()[1] == 0
assert torch.get_num_threads() == 2
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.parametrize("importer", ["parent", "child"])
def test_a_model_runs_in_a_fork_made_before_any_kernel(importer):
    done = subprocess.run([sys.executable, "-c", FORK, importer], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def assembly(monkeypatch, triple, model, features):
    """A sum of 16 floats, as compiled on a processor that describes itself so."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    monkeypatch.setattr(llvm, "get_host_cpu_name", lambda: model)
    monkeypatch.setattr(engine, "host_architecture", lambda: triple.partition("-")[0])
    monkeypatch.setattr(engine, "_reported_features", lambda: features)
    try:
        machine = llvm.Target.from_triple(triple).create_target_machine(**engine.host_processor())
    except RuntimeError:
        pytest.skip(f"this build of LLVM has no back end for {triple}")
    source = """define void @double(ptr %p) {
      %v = load <16 x float>, ptr %p
      %w = fadd <16 x float> %v, %v
      store <16 x float> %w, ptr %p
      ret void
    }"""
    return machine.emit_assembly(llvm.parse_assembly(source))


@pytest.mark.parametrize(
    ("features", "widest"),
    [
        ({"avx": True, "avx2": True, "avx512f": True}, "zmm"),
        ({"avx": True, "avx2": True, "avx512f": False}, "ymm"),
        ({"avx": False, "avx2": True, "avx512f": False}, "xmm"),
        ({}, "xmm"),
    ],
    ids=["all", "no AVX-512", "AVX2 without AVX", "unknown"],
)
def test_code_uses_only_the_features_that_the_machine_reports(monkeypatch, features, widest):
    code = assembly(monkeypatch, "x86_64-linux-gnu", "znver4", features)
    assert max(name for name in ("xmm", "ymm", "zmm") if name in code) == widest


def test_an_arm_model_does_not_stand_for_features_that_are_not_reported(monkeypatch):
    monkeypatch.setattr(llvm, "get_host_cpu_name", lambda: "neoverse-v1")  # which has SVE
    monkeypatch.setattr(engine, "host_architecture", lambda: "aarch64")
    monkeypatch.setattr(engine, "_reported_features", lambda: {"neon": True})
    assert engine.host_processor() == {"cpu": "", "features": "+neon"}
