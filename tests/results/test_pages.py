"""Submissions, the leaderboard and the report, down to the pages in a browser."""

import csv
import json
import random
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lmms_eval_tasks.errors import HallucError
from lmms_eval_tasks.results.failures import changed_words
from lmms_eval_tasks.results.tables import Cell, Table
from tests.detector.support import judging_server, served_config
from tests.omnihallu.test_metrics import H, answer_row
from tests.support.data import answer_rows, evaluate, halluc, halluc_json, save_jsonl
from tests.support.servers import chat_server, completion, text_of

HOSTILE = "=1+1 </script><img src=x onerror=\"document.title='broken'\"> $x_{1$ | \\input"


def answers(path, seed, triplets=96):
    rng = random.Random(seed)
    return save_jsonl(path, answer_rows([tuple(rng.choices(["Yes", "No"], k=3)) for _ in range(triplets)]))


def submit(path, model, folder):
    return folder / halluc("submit", path, "--model", model, "--out", folder).strip().rpartition("/")[2]


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        opened, faults = browser.new_page(viewport={"width": 390, "height": 800}), []
        opened.on("pageerror", lambda error: faults.append(error))
        opened.on("console", lambda message: message.type == "error" and faults.append(message.text))
        opened.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))
        yield opened
        assert not faults and opened.title() != "broken"
        assert opened.evaluate("document.documentElement.scrollWidth") <= 390


@pytest.fixture
def real_run(small_set, tmp_path, monkeypatch):
    monkeypatch.setenv("ELV_HALLUC_DATA", str(small_set))
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    with chat_server(lambda body: completion(("Yes", f"No. {HOSTILE}")[len(text_of(body)) % 2])) as url:

        def run(name, frames=2, **options):
            evaluate(
                "shared_prefix_api", f"model=m-7B,base_url={url},num_frames={frames}", out=tmp_path / name, **options
            )
            return tmp_path / name

        yield run


def test_a_submission_holds_no_path_or_key_and_only_whole_runs_are_taken(real_run, tmp_path, small_set):
    text = submit(real_run("whole"), "M", tmp_path / "submissions").read_text()
    assert not [secret for secret in ("sk-secret", "127.0.0.1", str(tmp_path), small_set.name) if secret in text]
    assert json.loads(text)["signature"].items() >= {"frames": 2, "model": "m-7B", "parser": 1}.items()
    failed = save_jsonl(tmp_path / "failed.jsonl", answer_rows([("Yes", "No", "No"), ("Yes", "", "No")]))
    for path, mark in ((real_run("part", limit=24), "limited"), (failed, "incomplete")):
        with pytest.raises(HallucError, match=mark):
            submit(path, "M", tmp_path / "submissions")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda s: s["scores"].update(accuracy=99), "gives accuracy as 99"),
        (lambda s: s["rows"].__delitem__(slice(3, 6)), "missing, doubled or changed"),
        (lambda s: s["rows"].extend(s["rows"][:3]), "missing, doubled or changed"),
        (lambda s: s["rows"].pop(), "limited"),
        (lambda s: s.pop("signature"), "not a whole submission"),
        (lambda s: s.update(format=99), "Upgrade"),
    ],
)
def test_edited_submissions_are_rejected(edit, message, tmp_path):
    file = submit(answers(tmp_path / "a.jsonl", 0), "M", tmp_path / "submissions")
    submission = json.loads(file.read_text())
    edit(submission)
    file.write_text(json.dumps(submission))
    with pytest.raises(HallucError, match=message):
        halluc("leaderboard", tmp_path / "submissions", "--out", tmp_path / "site")
    assert not (tmp_path / "site").exists()


def test_the_leaderboard_in_a_browser(page, tmp_path):
    folder = tmp_path / "submissions"
    for seed, name in enumerate(["First", HOSTILE, "Third"]):
        submit(answers(tmp_path / "a.jsonl", seed), name, folder)
    submit(answers(tmp_path / "other.jsonl", 0, triplets=16), "Other", folder)
    submit(save_jsonl(tmp_path / "claims.jsonl", [answer_row("a", [H], [H])]), "Claims", folder)
    (folder / "leaderboard.yaml").write_text(
        f"official:\n  elv_halluc: {halluc_json('score', tmp_path / 'a.jsonl')['fingerprint']}"
    )
    halluc("leaderboard", folder, "--out", tmp_path / "site")
    page.goto((tmp_path / "site" / "index.html").as_uri())
    boards = page.locator(".board").all()
    assert ["Gemini-2.5-Flash drafted" in board.inner_text() for board in boards] == [True, False, False]
    table = boards[0].locator("table").first
    assert HOSTILE in table.inner_text() and "not where the replies came from" in page.inner_text("body")
    for descending in (True, False):
        table.get_by_role("button", name="SAH Ratio").click()
        values = [float(cell.get_attribute("data-value")) for cell in table.locator("td:nth-child(5)").all()]
        assert values == sorted(values, reverse=descending)


def test_the_report_in_a_browser(page, real_run, claim_set, tmp_path):
    with judging_server() as (url, _):
        claims = shutil.copytree(claim_set, tmp_path / "claims")
        halluc(
            "detect",
            claims / "test.jsonl",
            "--config",
            served_config(tmp_path, url),
            "--out",
            claims / "detected.jsonl",
        )
    hostile = answers(tmp_path / f"{HOSTILE.replace('/', '')}.jsonl", 0)
    halluc(
        "report",
        real_run("runs"),
        real_run("runs", frames=4),
        hostile,
        claims / "detected.jsonl",
        "--out",
        tmp_path / "r.html",
    )
    page.goto((tmp_path / "r.html").as_uri())
    titles = page.locator("h3").all_inner_texts()
    assert {f"SAH Ratio by {part}" for part in ("aspect", "number of events", "duration", "frame count")} < set(titles)
    assert {"Mac.F1 by direction", "Mac.F1 by type"} < set(titles)
    first = page.locator("article").first
    assert first.locator("mark").count() >= 3 and first.locator("img").evaluate("image => image.naturalWidth") > 500
    assert HOSTILE in page.inner_text("#failures")
    page.select_option("#run", "detected")
    page.fill("#search", "a2t")
    assert page.locator("article audio").count() == page.locator("article").count() > 0
    assert "decided_by: judge" in page.locator("article pre").first.text_content()


def test_tables_export_as_text(tmp_path):
    table = Table("T", ["Model", "Score"], [[HOSTILE, Cell(-1.26, [-2, 3])], ["b", Cell(None)]])
    assert list(csv.reader(table.csv().splitlines()))[2] == [f"'{HOSTILE}", "-1.26", "-2", "3"]
    assert r"\$x\_\{1\$ \textbar{} \textbackslash{}input & -1.3 [-2.0, 3.0] \\" in table.latex()
    assert r"\</script\>" in table.markdown() and table.markdown().splitlines()[4].count(" | ") == 1
    for suffix in ("md", "csv", "tex"):
        halluc("report", answers(tmp_path / "a.jsonl", 0), "--out", tmp_path / f"tables.{suffix}")
        assert "SAH Ratio by aspect" in (tmp_path / f"tables.{suffix}").read_text(encoding="utf-8")


@given(*[st.text("ab ", max_size=12)] * 2)
def test_marked_pieces_spell_the_altered_text(original, altered):
    pieces = changed_words(original, altered)
    assert "".join(text for text, _ in pieces).replace("\u2038", "") == altered
    assert any(marked for _, marked in pieces) == (original != altered)
