"""Runs whole programs under `warpsim exec`, with the library that stands in for CUDA's runtime and driver."""

import os
import subprocess
import sys
from pathlib import Path

import nvidia
import pytest

PROGRAMS = Path(__file__).parent / "programs"
CUDA = Path(next(iter(nvidia.__path__))) / "cu13"
EXEC = [sys.executable, "-m", "warpsim", "exec", "--report", "report.txt"]
NVCC = ["nvcc", "-gencode=arch=compute_90,code=compute_90", f"-L{CUDA / 'lib'}"]
SHARED_RUNTIME = ["-cudart=shared", "-L."]
LAUNCHES_OUTPUT = "host 1\nkernel 1\nhost 2\npassed\n"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runtime")
    # The wheels have no such link for `-cudart shared` to find.
    (folder / "libcudart.so").symlink_to(CUDA / "lib/libcudart.so.13")
    environment = os.environ | {
        "PATH": f"{CUDA / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "XDG_CACHE_HOME": str(folder),
    }

    def run(*command):
        return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)

    return run


@pytest.mark.parametrize(
    ("name", "output"), [("memory", "passed\n"), ("driver", "passed\n"), ("launches", LAUNCHES_OUTPUT)]
)
def test_a_program_passes_its_own_checks(run, name, output):
    ended = run(*EXEC, PROGRAMS / f"runtime_{name}.cu")
    assert (ended.returncode, ended.stdout) == (0, output), ended.stderr


def test_a_program_that_was_built_apart_runs_with_a_stream_for_each_thread(run):
    run(*NVCC, *SHARED_RUNTIME, "--default-stream=per-thread", PROGRAMS / "runtime_launches.cu").check_returncode()
    ended = run(*EXEC, "--", "./a.out")
    assert (ended.returncode, ended.stdout) == (0, LAUNCHES_OUTPUT), ended.stderr
    assert run(*EXEC, "--", "./a.out", "failure").stdout == "passed\n"


def test_device_code_is_linked_over_files_and_runs_in_a_static_destructor(run, tmp_path):
    (tmp_path / "a.cu").write_text("__device__ int base = 40;\n__device__ int more(int x) { return base + x; }\n")
    (tmp_path / "b.cu").write_text(
        "#include <cstdio>\n__device__ int more(int);\n"
        '__global__ void show() { printf("%d\\n", more(2)); }\n'
        "struct Last { ~Last() { show<<<1, 1>>>(); } } last;\nint main() {}\n"
    )
    run(*NVCC, *SHARED_RUNTIME, "-rdc=true", tmp_path / "a.cu", tmp_path / "b.cu").check_returncode()
    ended = run(*EXEC, "--", "./a.out")
    assert (ended.returncode, ended.stdout) == (0, "42\n"), ended.stderr


def test_a_call_that_we_lack_fails_by_name(run, tmp_path):
    source = tmp_path / "lacking.cu"
    source.write_text('#include <cstdio>\nint main() { printf("%d", cudaImportExternalMemory(nullptr, nullptr)); }\n')
    ended = run(*EXEC, source)
    assert ended.stdout == "801"
    assert "cudaImportExternalMemory" in ended.stderr


def test_a_static_runtime_is_told_how_to_link(run, tmp_path):
    source = tmp_path / "static.cu"
    source.write_text("int main() { void* p; return cudaMalloc(&p, 4) != cudaSuccess; }\n")
    run(*NVCC, source).check_returncode()
    ended = run(*EXEC, "--", "./a.out")
    assert ended.returncode != 0
    assert ended.stderr.count("-cudart shared") == 1
