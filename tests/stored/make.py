"""Write one of everything that users store, with the release that is installed, for later releases to open.

python -m tests.stored.make tests/stored/VERSION
"""

import csv
import os
import shutil
import sys
import tempfile
from pathlib import Path

import PIL.Image

from lmms_eval_tasks.files import write_json
from tests.datasets_scripts.test_builders import CAPTION, PLAN, writer
from tests.detector.support import judging_server, served_config
from tests.support.checkpoints import build
from tests.support.data import evaluate, halluc, halluc_json, save_jsonl
from tests.support.servers import chat_server

HERE = "@HERE@"  # stands for the folder in absolute paths
BUILD = ["data", "build", "synthetic", "--out", "built", "--annotations", "events.json", "--model", "m"]
BUILD_CLAIMS = ["data", "build-claims", "texts/texts.jsonl", "--out", "claims", "--annotators", "a,b"]
TRAIN = ["--pretrained", "base", "--num-frames", 2, "--max-steps", 1, "--lora-rank", 1, "--learning-rate", 0.1]


def replace_in_records(folder, old, new):
    for file in folder.rglob("*.json*"):
        file.write_bytes(file.read_bytes().replace(old.encode(), new.encode()))


def edit(sheet, column, value_of):
    with Path(sheet).open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    with Path(sheet).open("w", encoding="utf-8-sig", newline="") as file:
        table = csv.DictWriter(file, rows[0])
        table.writeheader()
        table.writerows(row | {column: value_of(row)} for row in rows)


def make_video_files():
    halluc("data", "synth", "--out", "synthetic", "--videos", len(PLAN), "--event-seconds", 3)
    events = {
        f"test_0000{number}": {
            "timestamps": [[event.start, event.end] for event in video.events],
            "sentences": [CAPTION.format(**event.elements) for event in video.events],
        }
        for number, video in enumerate(PLAN)
    }
    write_json(Path("events.json"), events)
    with chat_server(writer) as url:
        halluc(*BUILD, "--base-url", url)
        edit("built-work/2_review.csv", "keep", lambda row: "no" if "00000" in row["video"] else "yes")
        halluc(*BUILD, "--base-url", url)
    halluc("train", "dpo", "--data", "built", "--out", "dpo", *TRAIN)
    os.environ["ELV_HALLUC_DATA"] = "built"
    evaluate("shared_prefix", "pretrained=base,num_frames=2", gen_kwargs="max_new_tokens=1", out="run")
    halluc("submit", "run", "--model", "tiny", "--out", "submissions")


def make_claim_files():
    Path("texts").mkdir()
    for number in range(10):
        PIL.Image.new("RGB", (16, 16), (20 * number, 0, 0)).save(f"texts/{number}.png")
    save_jsonl("texts/texts.jsonl", ({"media": f"{n}.png", "text": f"{n} is red and {n} is blue."} for n in range(10)))
    with judging_server() as (url, _):
        config = ["--config", served_config(Path(), url)]
        halluc(*BUILD_CLAIMS, *config)
        for name in "ab":
            edit(f"claims-work/2_sheet_{name}.csv", "label", lambda r: "non-" * ("red" in r["claim"]) + "hallucination")
        halluc(*BUILD_CLAIMS, *config, "--labelled-by", "construction")
        halluc("detect", "claims/data/train.parquet", *config, "--out", "traces.jsonl")
        os.environ["OMNIHALLU_DATA"] = "claims"
        evaluate("omnihallu_detector", "config=detector.yaml", "omnihallu_i2t", out="claim-run")
    halluc("submit", "claim-run", "--model", "scripted", "--out", "submissions")
    halluc("train", "verifier", "--data", "claims", "--traces", "traces.jsonl", "--out", "verifier", *TRAIN)


def main():
    out = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HALLUC_CACHE"] = scratch
        os.chdir(tempfile.mkdtemp(dir=scratch))
        build("smolvlm", "base", decisive=True)
        make_video_files()
        make_claim_files()
        write_json(
            Path("scores.json"), {run: halluc_json("score", run) for run in ("run", "claim-run", "traces.jsonl")}
        )
        shutil.rmtree("base")
        shutil.copytree(".", out, ignore=shutil.ignore_patterns("loss.png", ".lock"))
        for adapter in ("dpo", "verifier"):
            (out / adapter / "README.md").unlink()
        replace_in_records(out, str(Path.cwd()), HERE)


if __name__ == "__main__":
    main()
