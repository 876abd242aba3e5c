import csv
import json
import subprocess
import sys

import pytest

from lmms_eval_tasks.errors import HallucError
from tests.support.data import answer_rows, command, halluc, halluc_json, save_jsonl

ROWS = answer_rows([("Yes", "No, his eyes are closed", "No"), ("Yes", "Yes", "I cannot tell")] * 8)


def test_both_readings_are_given(tmp_path):
    scores = halluc_json("score", save_jsonl(tmp_path / "a.jsonl", ROWS))
    assert [scores[name] for name in ("accuracy", "in_accuracy", "out_accuracy", "sah_ratio")] == [50, 50, 50, 0]
    assert scores["authors_rule"] == {
        "accuracy": 50,
        "in_accuracy": 0,
        "out_accuracy": 100,
        "sah_ratio": 100,
        "replies_read_differently": 16,
    }


def test_without_videos_the_video_column_is_the_one_that_changes_every_24_rows(tmp_path):
    rows = [{"n": n, "clip": row["video"], "q": row["question"]} | row for n, row in enumerate(ROWS)]
    renamed = [{name: cell for name, cell in row.items() if name not in ("video", "question")} for row in rows]
    assert halluc_json("score", save_jsonl(tmp_path / "a.jsonl", renamed))["accuracy"] == 50


def test_files_as_people_save_them(tmp_path):
    lines = "\r\n\r\n".join(json.dumps({name.upper(): cell for name, cell in row.items()}) for row in ROWS)
    (tmp_path / "a.jsonl").write_text(lines, encoding="utf-8-sig")
    (tmp_path / "a.json").write_text(json.dumps(ROWS, indent=1))
    with (tmp_path / "a.csv").open("w", newline="", encoding="utf-8-sig") as sheet:
        csv.writer(sheet, delimiter=";").writerows([["My run"], [], list(ROWS[0]), *(row.values() for row in ROWS), []])
    for name in ("a.jsonl", "a.json", "a.csv"):
        scores = halluc_json("score", tmp_path / name)
        assert (scores["accuracy"], scores["questions"]) == (50, 48)


def test_an_undefined_ratio_and_an_incomplete_run_say_so(tmp_path):
    path = save_jsonl(tmp_path / "a.jsonl", answer_rows([("Yes", "No", "No"), ("<think>Hm, yes", "No", None)]))
    assert halluc_json("score", path)["sah_ratio"] is None
    assert all(word in halluc("score", path) for word in ("undefined", "INCOMPLETE", "max_new_tokens="))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([*ROWS[:4], {**ROWS[4], "model_response": 1}, *ROWS[5:]], "line 5: model_response is 1"),
        (ROWS[:4] + ROWS[5:], "line 4 to line 6"),
        ([{name: cell for name, cell in row.items() if name != "model_response"} for row in ROWS], "no model_response"),
        ([], "has no rows"),
    ],
)
def test_bad_answers_are_named(rows, message, tmp_path):
    with pytest.raises(HallucError, match=message):
        halluc("score", save_jsonl(tmp_path / "a.jsonl", rows))


def test_the_installed_command_fails_without_a_traceback(tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps(ROWS[0]) + '\n{"video": ')
    result = command("halluc", "score", tmp_path / "a.jsonl")
    assert result.returncode == 1
    assert result.stderr.startswith(f"error: {tmp_path / 'a.jsonl'}, line 2: not valid JSON")


def test_scoring_imports_nothing_slow(tmp_path):
    program = (
        "import sys; from lmms_eval_tasks.cli.main import app; app(sys.argv[1:], standalone_mode=False);"
        "assert not {'torch', 'lmms_eval', 'datasets', 'av', 'pandas', 'scipy'} & sys.modules.keys()"
    )
    arguments = [sys.executable, "-c", program, "score", save_jsonl(tmp_path / "a.jsonl", ROWS)]
    assert subprocess.run(arguments, capture_output=True).returncode == 0
