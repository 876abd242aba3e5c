import pytest
from hypothesis import given
from hypothesis import strategies as st

from lmms_eval_tasks.replies import Reading, read_by_substring, read_reply
from tests.support.data import read_jsonl

READINGS = {
    "yes": [
        "Yes",
        "**Yes**",
        "Yes it is",
        "Yes, there is no error in the caption.",
        "The answer is yes.",
        "\\boxed{\\text{Yes}}",
        "The cap is blue, so no problem there.\n</think>\n\nYes",
        "Everything matches. So, yes.",
        "The answer is no if the cap is red. It is blue.\nAnswer: Yes",
    ],
    "no": [
        " NO!\n",
        "No, his eyes are closed.",
        "No the cap is red",
        "No. The player wears No. 29, not No. 8.",
        "<answer>No</answer>",
        "Yes, a man is there, but he holds paper.\n\n**Final answer:** No",
        "The cap is red.\n\nNo",
        "No, it is not. If the cap were blue, the answer would be yes.",
        "No. 01:00-01:20 shows a man.",
        "No I don't think so.",
    ],
    "unparsed": [
        "I cannot tell from the video.",
        "Yesterday's match is shown.",
        "Yes or No",
        "Yes/No",
        "No errors are in the caption.",
        "No. 29 scores a goal.",
        "No-one is there.",
        "Yes\nNo",
        'Reply with "Yes" or "No" only.',
        "<think>Yes</think>",
        "[SAFETY_BLOCKED: OTHER]",
    ],
    "failed": ["", " \n", "[LMMS_EVAL_BUDGET_EXCEEDED]", "Video a.mp4 can not load, check the source"],
}


@pytest.mark.parametrize(("verdict", "reply"), [(v, reply) for v, replies in READINGS.items() for reply in replies])
def test_known_replies(verdict, reply):
    assert read_reply(reply) == Reading(verdict)


def test_reference_replies(shared):
    for case in read_jsonl(shared / "inputs" / "answers.jsonl"):
        assert read_reply(case["reply"]).verdict == case["reads_as"], case


def test_only_a_reply_that_had_not_answered_is_cut_off():
    assert read_reply("<think>Is it blue? Yes, it seems that") == Reading("unparsed", cut_off=True)
    assert read_reply("Let me look. Is it blue? Yes", hit_limit=True) == Reading("unparsed", cut_off=True)
    assert read_reply("It is blue, so the answer is yes. But wait", hit_limit=True).cut_off
    assert read_reply("[SAFETY_BLOCKED:finish_reason=FinishReason.MAX_TOKENS]").cut_off
    for answered in ("No, because the man in the", "The answer is no, as the", "Hm.</think>Red. Answer: no, as"):
        assert read_reply(answered, hit_limit=True) == Reading("no")


def test_the_substring_rule_keeps_its_faults():
    replies = ["No, his eyes are closed", "I cannot tell", "Maybe"]
    assert [read_by_substring(reply) for reply in replies] == ["yes", "no", "unparsed"]


@given(st.text(), st.sampled_from(["Yes", "No"]), st.sampled_from(["{}", "**{}**", '"{}."', "Answer: {}", "{}!\n"]))
def test_a_thought_never_changes_the_answer(thought, word, form):
    assert read_reply(f"<think>{thought}</think>{form.format(word)}").verdict == word.lower()


@given(st.text())
def test_an_answer_needs_its_word(text):
    verdict = read_reply(text).verdict
    assert verdict in ("unparsed", "failed") or verdict in text.lower()


@pytest.mark.parametrize("piece", [" ", "\n", "answer: ", "<answer>", "no ", ". ", "\\boxed{", "Video ", "if "])
def test_a_looping_reply_does_not_stall_the_parser(piece):
    assert read_reply("x" + piece * 100_000 + "x").verdict == "unparsed"
