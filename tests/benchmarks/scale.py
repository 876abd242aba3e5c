"""Our own cost in each command, at the benchmarks' real size and beyond. Models are a server that answers at once.

python -m tests.benchmarks.scale [--times 1 10] [--only score report]
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import PIL.Image

from lmms_eval_tasks.media.writing import write_video
from lmms_eval_tasks.omnihallu.protocol import CLAIM_TYPES, LABELS, MODALITY
from tests.detector.support import by_rule, served_config
from tests.support.data import answer_rows, halluc, save_jsonl
from tests.support.servers import chat_server, completion

WORDS = " ".join(["A person in a blue coat walks past the market stall and waves."] * 8)


def triplet_rows(count, seed):
    rng = random.Random(seed)
    rows = answer_rows([tuple(rng.choices(["Yes", "No"], k=3)) for _ in range(count)])
    return [row | {"question": f"{row['question']} {WORDS}"} for row in rows]


def claim_rows(count, seed, tasks=tuple(MODALITY)):
    shape, said = random.Random(0), random.Random(seed)
    for number in range(count):
        claims = [
            {"text": f"Claim {number}.{n}", "label": shape.choice(LABELS), "type": shape.choice(CLAIM_TYPES)}
            for n in range(shape.randint(2, 6))
        ]
        row = {
            "id": str(number),
            "task": tasks[number % len(tasks)],
            "media": f"{number}.png",
            "text": "Text.",
            "claims": claims,
        }
        yield row | {"predictions": said.choices(LABELS, k=len(claims))}


def video_set(folder, videos):
    folder.mkdir()
    write_video(folder / "v0.mp4", [np.zeros((32, 32, 3), np.uint8)] * 15, fps=1)
    content = (folder / "v0.mp4").read_bytes()
    for number in range(videos):
        (folder / f"v{number}.mp4").write_bytes(content + b"\0\0\0\x0cfree" + number.to_bytes(4, "big"))
    return save_jsonl(folder / "test.jsonl", triplet_rows(8 * videos, 0)).parent


def image_set(folder, samples):
    folder.mkdir()
    for number in range(samples):
        PIL.Image.new("RGB", (16, 16), tuple(number.to_bytes(3, "big"))).save(folder / f"{number}.png")
    return save_jsonl(folder / "test.jsonl", claim_rows(samples, 0, ("i2t",))).parent


def submissions(folder, count):
    halluc("submit", save_jsonl(folder / "one.jsonl", triplet_rows(1600, 0)), "--model", "m", "--out", folder / "all")
    (first,) = (folder / "all").iterdir()
    for number in range(1, count):
        os.link(first, first.with_name(f"{number}.json"))
    return folder / "all"


def jobs(folder, times, url):
    def run(seed):
        return save_jsonl(folder / f"model-{seed + 1}B.jsonl", triplet_rows(1600 * times, seed))

    def claims(seed):
        return save_jsonl(folder / f"claims-{seed}.jsonl", claim_rows(10_000 * times, seed))

    def lmms_eval(variable, data, task):
        os.environ[variable] = str(data)
        model = ["--model", "shared_prefix_api", "--model_args", f"model=m,base_url={url},num_frames=2"]
        return ["lmms-eval", *model, "--tasks", task, "--output_path", folder / task]

    out = ["--out", folder / "out"]
    return {
        "help": lambda: ["halluc", "--help"],
        "score": lambda: ["halluc", "score", run(0)],
        "score-claims": lambda: ["halluc", "score", claims(0)],
        "compare": lambda: ["halluc", "compare", run(0), run(1)],
        "compare-claims": lambda: ["halluc", "compare", claims(0), claims(1)],
        "submit": lambda: ["halluc", "submit", run(0), "--model", "m", *out],
        "report": lambda: ["halluc", "report", *map(run, range(19)), "--out", folder / "report.html"],
        "leaderboard": lambda: ["halluc", "leaderboard", submissions(folder, 200 * times), *out],
        "import": lambda: ["halluc", "data", "import", video_set(folder / "set", 200 * times), *out],
        "check": lambda: ["halluc", "data", "check", video_set(folder / "set", 200 * times)],
        "elv_halluc": lambda: lmms_eval("ELV_HALLUC_DATA", video_set(folder / "set", 200 * times), "elv_halluc"),
        # These two make several requests for each sample, so they start at a tenth of the real size.
        "omnihallu": lambda: lmms_eval("OMNIHALLU_DATA", image_set(folder / "set", 1000 * times), "omnihallu_i2t"),
        "detect": lambda: [
            "halluc",
            "detect",
            image_set(folder / "set", 1000 * times) / "test.jsonl",
            "--config",
            served_config(folder, url),
            *out,
        ],
    }


def timed(command):
    start = time.perf_counter()
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen([Path(sys.executable).with_name(command[0]), *command[1:]], stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, (log.seek(0), log.read()[-2000:])
    return f"{time.perf_counter() - start:.2f} s, {usage.ru_maxrss / 1024:.0f} MiB"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--times", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--only", nargs="+", default=list(jobs(Path(), 1, "")))
    args = parser.parse_args()
    with chat_server(lambda body: completion("Yes") if body["model"] == "m" else by_rule(body)) as url:
        for name in args.only:
            for times in args.times:
                with tempfile.TemporaryDirectory() as scratch:
                    os.environ["HALLUC_CACHE"] = str(Path(scratch, "cache"))
                    print(f"{name} at {times}x: {timed(jobs(Path(scratch), times, url)[name]())}", flush=True)


if __name__ == "__main__":
    main()
