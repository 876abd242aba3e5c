"""The task inside lmms-eval."""

import json
import shutil
import subprocess
import sys

import pytest

from lmms_eval_tasks.errors import HallucError
from tests.support.checkpoints import SMOLVLM
from tests.support.data import command, evaluate, halluc, halluc_json, read_jsonl
from tests.support.servers import chat_server, completion, error, text_of


@pytest.fixture
def oracle(set_copy, monkeypatch):
    """A server that is right, except that it accepts in-video swaps of actions, and whatever `script` says."""
    monkeypatch.setenv("ELV_HALLUC_DATA", str(set_copy))
    rows = read_jsonl(set_copy / "test.jsonl")
    fooled = {row["question"] for row in rows if (row["aspect"], row["caption_type"]) == ("action", "in_video")}
    answers = {row["question"]: "Yes" if row["question"] in fooled else row["ref_answer"] for row in rows}
    script = {}
    with chat_server(lambda body: script.get(text_of(body)) or completion(answers[text_of(body)])) as url:
        yield f"model=oracle,base_url={url},num_frames=2,max_retries=0", rows, script


def test_scores_agree_with_the_saved_run_and_the_authors_format(oracle, tmp_path):
    model_args, rows, _ = oracle
    scores = evaluate("shared_prefix_api", model_args, out=tmp_path / "out")
    expected = {"accuracy": 87.5, "in_accuracy": 75, "out_accuracy": 100, "sah_ratio": 100, "action_in_accuracy": 0}
    expected |= {"object_sah_ratio": None, "incomplete": 0, "limited": 0, "subset": 0}
    rescored = halluc_json("score", tmp_path / "out")
    assert {name: scores[name] for name in expected} == {name: rescored[name] for name in expected} == expected
    saved = read_jsonl(rescored["answers"])
    assert [{name: row[name] for name in rows[0]} for row in saved] == rows
    assert all(row["model_response"] in ("Yes", "No") for row in saved)


def test_limit_and_offset_leave_out_cut_triplets(oracle, tmp_path):
    scores = evaluate("shared_prefix_api", oracle[0], limit=9, offset=1, out=tmp_path / "out")
    for found in (scores, halluc_json("score", tmp_path / "out")):
        assert (found["triplets_scored"], found["triplets_partial"], found["limited"]) == (2, 2, 1)


def test_failures_are_unscored_and_asked_again(oracle, tmp_path):
    model_args, rows, script = oracle
    script |= {rows[4]["question"]: error(500, "down"), rows[31]["question"]: completion("Let me see", "length")}
    scores = evaluate("shared_prefix_api", model_args, out=tmp_path / "out")
    assert (scores["triplets_unscored"], scores["incomplete"], scores["out_accuracy"]) == (2, 1, 100)
    script.clear()
    assert evaluate("shared_prefix_api", model_args, out=tmp_path / "out")["triplets_unscored"] == 1
    assert halluc_json("score", tmp_path / "out")["triplets_unscored"] == 1
    assert not evaluate("shared_prefix_api", model_args, out=tmp_path / "out", gen_kwargs="max_new_tokens=999")[
        "incomplete"
    ]
    with pytest.raises(HallucError, match="holds 2 runs, which differ in"):
        halluc("score", tmp_path / "out")


def test_a_subset_is_chosen_and_marked(oracle, set_copy, tmp_path, monkeypatch):
    (set_copy / "videos" / "test_00001.mp4").unlink()
    with pytest.raises(SystemExit, match=r"test_00001\.mp4: no such file"):
        evaluate("shared_prefix_api", oracle[0])
    monkeypatch.setenv("ELV_HALLUC_SUBSET", "1")
    scores = evaluate("shared_prefix_api", oracle[0], out=tmp_path / "out")
    assert (scores["subset"], scores["limited"], scores["triplets_scored"]) == (1, 0, 16)
    assert "SUBSET" in halluc("score", tmp_path / "out")


def test_a_run_without_usable_answers_fails_and_keeps_its_replies(oracle, tmp_path):
    model_args, rows, script = oracle
    script |= {row["question"]: completion("A video.") for row in rows}
    with pytest.raises(SystemExit, match="No usable answer"):
        evaluate("shared_prefix_api", model_args, out=tmp_path)
    assert len(read_jsonl(next(tmp_path.rglob("*_answers_*")))) == 72


def test_the_main_job_on_real_footage_from_any_folder(shared, tmp_path, monkeypatch):
    if not shutil.which("ffmpeg"):
        pytest.skip("make_set.py needs ffmpeg")
    make_set = [sys.executable, shared / "footage" / "make_set.py", tmp_path / "set"]
    subprocess.run([*make_set, "--videos", "1", "--events", "2", "2", "--event-seconds", "3"], check=True)
    monkeypatch.setenv("ELV_HALLUC_DATA", str(tmp_path / "set"))
    model = ["--model", "shared_prefix", "--model_args", f"pretrained={SMOLVLM},num_frames=2"]
    result = command(
        "lmms-eval", *model, "--tasks", "elv_halluc", "--output_path", "out", "--log_samples", cwd=tmp_path
    )
    assert result.returncode == 0, result.stderr
    reported = json.loads(next(tmp_path.rglob("*_results.json")).read_text())["results"]["elv_halluc"]
    scores = halluc_json("score", tmp_path / "out")
    assert (reported["accuracy,none"], reported["yes_rate,none"]) == (scores["accuracy"], scores["yes_rate"])
    answered = [row for row in read_jsonl(scores["answers"]) if row["yes_logprob"] is not None]
    assert answered
    assert all((row["yes_logprob"] > row["no_logprob"]) == ("Yes" in row["model_response"]) for row in answered)
