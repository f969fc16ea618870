import re
import subprocess
import sys
from pathlib import Path


def test_the_manuals_examples_run(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", Path("docs/python.md").read_text(), re.DOTALL)
    (tmp_path / "manual.py").write_text("\n".join(blocks))
    printed = subprocess.check_output([sys.executable, tmp_path / "manual.py"], text=True)
    assert all(words in printed for words in ["131072 0.125", "overlap_global", "speed-up"])
