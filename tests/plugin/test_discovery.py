import subprocess
import sys

from tests.support.data import command


def python(program, cwd):
    return subprocess.run([sys.executable, "-c", program], cwd=cwd, capture_output=True, text=True)


def test_tasks_are_listed_from_any_folder(tmp_path):
    listed = command("lmms-eval", "tasks", "list", cwd=tmp_path).stdout.split()
    assert {"elv_halluc", "elv_halluc_synthetic", "videomme"} <= set(listed)


def test_starting_python_loads_nothing_but_the_hook(tmp_path):
    result = python("import sys; print(*sorted(m for m in sys.modules if m.startswith(('lmms', 'torch'))))", tmp_path)
    assert result.stdout.split() == ["lmms_eval_tasks", "lmms_eval_tasks.plugin", "lmms_eval_tasks.plugin.autoload"]
