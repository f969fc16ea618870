import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAMS = Path("python/tests/programs")


@pytest.fixture(autouse=True)
def this_python(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "triton"))


def execute(*arguments):
    command = [sys.executable, "-m", "warpsim", "exec", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def assert_right(*arguments):
    done = execute(*arguments)
    assert done.returncode == 0 and done.stdout.startswith("right\n"), done.stderr
    return done


@pytest.mark.parametrize("name", ["arguments", "descriptors", "launches", "timing"])
def test_kernels_leave_right_values(name):
    assert_right(PROGRAMS / f"triton_{name}.py")


def test_descriptors_work_on_a_gpu_without_tensor_maps():
    assert_right(PROGRAMS / "triton_descriptors.py", "--gpu", "a100")


def test_a_script_for_pytorch_on_a_gpu_runs():
    pytest.importorskip("torch")
    assert_right(PROGRAMS / "triton_torch.py")


def test_the_report_names_the_examples_arrays_and_lines():
    done = execute("examples/triton_add.py", "--by", "line")
    assert done.returncode == 0 and done.stdout.count("give the right sum") == 2, done.stderr
    assert "global total" in done.stdout
    assert set(re.findall(r"triton_add.py:\d+ +(\S+)", done.stdout)) == {"tl.store(total"}


def test_a_script_keeps_its_arguments_output_and_status():
    done = execute(PROGRAMS / "triton_failing.py", "--", "7")
    lines = done.stdout.splitlines()
    assert done.returncode == 7 and lines[0] == "before" and lines[1].endswith("value: 42") and "after" in lines


def test_a_failed_assertion_raises_in_the_script():
    done = execute(PROGRAMS / "triton_failing.py")
    assert done.returncode == 1 and "the value must be positive" in done.stderr
    assert "RuntimeError: Triton Error [CUDA]: device-side assert triggered" in done.stderr
    assert 'triton_failing.py", line' in done.stderr and "run_script" not in done.stderr
    assert "warpsim_triton" not in done.stderr


def test_a_script_can_run_pytest(tmp_path):
    (tmp_path / "script.py").write_text(
        "import pytest\n"
        "def test_the_driver():\n"
        "    import triton\n"
        "    assert type(triton.runtime.driver.active).__module__ == 'warpsim_triton'\n"
        "if __name__ == '__main__':\n"
        "    pytest.main([__file__, '-o', 'python_files=*.py'])\n"
    )
    assert "1 passed" in execute(tmp_path / "script.py").stdout


def test_an_old_triton_is_refused(tmp_path):
    (tmp_path / "triton.py").write_text('__version__ = "3.5.1"')
    (tmp_path / "script.py").write_text("import triton")
    done = execute(tmp_path / "script.py")
    assert done.returncode == 2 and "needs Triton 3.6 or later" in done.stderr and "Traceback" not in done.stderr


def test_a_gpu_that_is_too_old_for_triton_is_refused():
    done = execute("examples/triton_add.py", "--gpu", "k40")
    assert done.returncode == 2 and "Volta or later" in done.stderr and "Traceback" not in done.stderr


def test_a_missing_triton_is_named():
    # -S hides the installed packages.
    command = [sys.executable, "-S", "src/source/ptx/program/python/run_script.py", "examples/triton_add.py"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 2 and "pip install triton" in done.stderr and "Traceback" not in done.stderr
