"""A built wheel, in an environment that borrows only our dependencies."""

import importlib.util
import site
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROGRAM = """import lmms_eval, lmms_eval_tasks
from lmms_eval.tasks import TaskManager, get_task_dict
tasks = get_task_dict(["elv_halluc"], TaskManager(), "chat")
print(len(tasks["elv_halluc"].task_docs), lmms_eval.__file__, lmms_eval_tasks.__file__)"""


def test_a_wheel_finds_its_tasks_when_lmms_eval_is_a_checkout(tmp_path, small_set, monkeypatch):
    monkeypatch.setenv("ELV_HALLUC_DATA", str(small_set))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT], check=True)
    venv.create(tmp_path / "env")
    python, (packages,) = tmp_path / "env" / "bin" / "python", tmp_path.glob("env/lib/*/site-packages")
    pip = [sys.executable, "-m", "pip", "--python", python]
    subprocess.run([*pip, "install", "--no-deps", "--no-index", *tmp_path.glob("*.whl")], check=True)
    (tmp_path / "checkout").mkdir()
    (tmp_path / "checkout" / "lmms_eval").symlink_to(Path(importlib.util.find_spec("lmms_eval").origin).parent)
    (packages / "borrowed.pth").write_text("\n".join([str(tmp_path / "checkout"), *site.getsitepackages()]))

    result = subprocess.run([python, "-c", PROGRAM], cwd=tmp_path, capture_output=True, text=True)
    count, theirs, ours = result.stdout.split()[-3:]
    assert count == "72" and "checkout" in theirs and ours.startswith(str(packages))
    data = {
        file.relative_to(ROOT) for file in (ROOT / "lmms_eval_tasks").rglob("*.*") if "__pycache__" not in file.parts
    }
    assert [file for file in data if not (packages / file).exists()] == []
    subprocess.run([*pip, "uninstall", "-y", "lmms-eval-halluc"], check=True)
    assert [file.name for file in packages.iterdir()] == ["borrowed.pth"]
