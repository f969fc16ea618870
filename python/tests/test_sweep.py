import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from distributed import Client, SchedulerPlugin

import warpsim

TRACES = [Path(f"traces/h100/{name}.wtrace") for name in ["gather_32kib", "overlap_one_warp"]]
VARY = {"l1": {"size": ["1 KiB", "64 KiB", "256 KiB"]}, "l1.mshr.entries": range(8, 72, 8)}
pytestmark = pytest.mark.filterwarnings("ignore:16 points could not run")


@pytest.fixture
def client(tmp_path):
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None, local_directory=tmp_path) as client:
        yield client


class KillOneWorker(SchedulerPlugin):
    """It strikes when the worker holds finished parts and has more to do."""

    def __init__(self, pids):
        self.pids, self.finished, self.killed = pids, 0, False

    def transition(self, key, start, finish, *args, **details):
        self.finished += finish == "memory"
        if self.finished == 5 and not self.killed:
            os.kill(self.pids[details["worker"]], signal.SIGKILL)
            self.killed = True


def test_a_sweep_is_a_tidy_table(tmp_path):
    vary = {"define.STEP": [0, 1], "gpu": ["8800gtx", "h100"]}
    result = warpsim.sweep("examples/store_rows.pattern", vary=vary, settings={"block": 448}, output=tmp_path / "a.csv")
    assert result.frame()[["define.STEP", "gpu", "total.global.store.transactions"]].values.tolist() == [
        [0, "8800gtx", 3136],
        [0, "h100", 98],
        [1, "8800gtx", 196],
        [1, "h100", 392],
    ]
    assert result.means()["normalised.speedup"][0] == 1
    assert [file.name for file in tmp_path.iterdir()] == ["a.csv"]


def test_losing_a_worker_loses_and_doubles_no_point(client, tmp_path):
    before = client.run(os.getpid)
    client.register_plugin(KillOneWorker(before), name="killer")
    spread = warpsim.sweep(*TRACES, vary=VARY, client=client, output=tmp_path / "spread.csv")
    local = warpsim.sweep(*TRACES, vary=VARY, output=tmp_path / "local.csv")
    assert len(set(before.values()) - set(client.run(os.getpid).values())) == 1
    assert len(spread.points) == 48 and spread.to_dict() == local.to_dict()
    assert (tmp_path / "spread.csv").read_bytes() == (tmp_path / "local.csv").read_bytes()


def test_workers_get_typed_sources_and_pass_errors_on(client):
    pattern, vary = warpsim.Pattern("load f32 a[i + n] for n in 0..10"), {"l1.mshr.merge": [True, False]}
    assert warpsim.sweep(pattern, vary=vary, client=client).frame()["l2_read_sectors"].tolist() == [6, 48]
    with pytest.raises(warpsim.InputError, match=r"missing\.wtrace"):
        warpsim.sweep("missing.wtrace", vary=vary, client=client)


def test_the_example_plots(tmp_path):
    subprocess.run([sys.executable, "examples/sweep_l1.py", tmp_path / "sweep.png"], check=True)
    assert (tmp_path / "sweep.png").read_bytes().startswith(b"\x89PNG")
