"""A server that plays every role of the detector, from a data set's true labels."""

import json
import time
from contextlib import contextmanager

import yaml

from tests.support.data import read_jsonl
from tests.support.servers import chat_server, completion, text_of


def claims_in(body):
    request = json.loads(text_of(body).removeprefix("Claims: "))
    return request["claims"] if isinstance(request, dict) else request


def verdicts(labels):
    entries = [{"claim": n, "reason": "Seen.", "label": label, "confidence": 0.9} for n, label in enumerate(labels, 1)]
    return completion(json.dumps({"verdicts": entries}))


def by_rule(body, label_of=lambda body, claim: "hallucination" if "blue" in claim["text"] else "non-hallucination"):
    system = body["messages"][0]["content"]
    if system.startswith("Split"):
        text = json.loads(next(m["content"] for m in reversed(body["messages"]) if m["content"].startswith('{"text"')))[
            "text"
        ]
        return completion(
            json.dumps({"claims": [{"text": part.strip(" ."), "type": "attribute"} for part in text.split(" and ")]})
        )
    if system.startswith("Do not change"):
        return completion(
            json.dumps({"claims": [{"claim": c["claim"], "question": "Is it so?"} for c in claims_in(body)]})
        )
    if system.startswith("Experts"):
        return verdicts(
            [
                claim["experts"][0]["verdict"] if claim.get("vote", "tie") == "tie" else claim["vote"]
                for claim in claims_in(body)
            ]
        )
    return verdicts([label_of(body, claim) for claim in claims_in(body)])


@contextmanager
def judging_server(data=None, script=lambda body: None, latency=0):
    """Yields its URL and the requests that it got. `script` may answer first."""
    rows = [row for table in (data.glob("*.jsonl") if data else ()) for row in read_jsonl(table)]
    labels = {claim["text"]: claim["label"] for row in rows for claim in row["claims"]}
    bodies = []

    def respond(body):
        bodies.append(body)
        time.sleep(latency)
        return script(body) or (by_rule(body, lambda _, claim: labels[claim["text"]]) if data else by_rule(body))

    with chat_server(respond) as url:
        yield url, bodies


def served_config(folder, url, **changes):
    served = {"base_url": url, "max_retries": 0, "dollars_per_million": [2, 8], "concurrency": 16}
    panel = {"panel": ["a", "b", "c"]}
    config = {"models": {name: {"model": name, **served} for name in ("writer", "a", "b", "c", "judge")}}
    config |= {
        "decomposer": "writer",
        "reasoner": "judge",
        "image": panel,
        "video": panel | {"num_frames": 4},
        "audio": panel,
    }
    (folder / "detector.yaml").write_text(yaml.safe_dump(config | changes))
    return folder / "detector.yaml"
