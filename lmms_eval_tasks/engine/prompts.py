"""Turn a group of questions into one shared prefix and a tail of tokens for each."""

from collections.abc import Sequence
from dataclasses import dataclass

from lmms_eval_tasks.engine.families.base import Family, Inputs
from lmms_eval_tasks.engine.questions import Message, Question
from lmms_eval_tasks.errors import HallucError

_PER_TOKEN_INPUTS = ("input_ids", "mm_token_type_ids")
OPEN_THOUGHT = "<think>"


@dataclass(frozen=True)
class Prompts:
    questions: Sequence[Question]
    prefix: Inputs | None  # through the last media token; None without media
    tails: list[list[int]]
    opens_thought: bool  # the template, not the model, writes <think>

    @property
    def prefix_ids(self) -> list[int]:
        return self.prefix["input_ids"][0].tolist() if self.prefix else []


def render(family: Family, question: Question, system_prompt: str | None) -> str:
    messages = question.messages
    if system_prompt and messages[0].role != "system":
        messages = (Message("system", (system_prompt,)), *messages)
    chat = [{"role": message.role, "content": family.template_content(message.parts)} for message in messages]
    return family.processor.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)


def build_prompts(family: Family, questions: Sequence[Question], system_prompt: str | None) -> Prompts:
    media = questions[0].media()
    placeholders = [family.placeholder(medium) for medium in media]
    texts = [render(family, question, system_prompt) for question in questions]
    opens_thought = texts[0].rstrip().endswith(OPEN_THOUGHT)
    if not media:
        return Prompts(questions, None, _tokenize(family, texts), opens_thought)

    head = texts[0][: _end_of_media(texts[0], placeholders)]
    if not all(text.startswith(head) for text in texts):
        raise HallucError("This model's chat template puts a question's text before its media, so none can be shared.")
    inputs = family.preprocess(head, media)

    # A tokenizer never merges across a special token. So cut after the last media token, and tokenize the rest
    # behind a copy of it: that gives the ids that the whole prompt would have.
    ids = inputs["input_ids"][0].tolist()
    processor = family.processor
    media_ids = {getattr(processor, f"{kind}_token_id", None) for kind in ("image", "video", "audio")}
    cut = 1 + max(index for index, token in enumerate(ids) if token in media_ids)
    lead = family.tokenizer.decode(ids[cut - 1 :], clean_up_tokenization_spaces=False)
    tails = [tail[1:] for tail in _tokenize(family, [lead + text[len(head) :] for text in texts])]
    prefix = {name: value[:, :cut] if name in _PER_TOKEN_INPUTS else value for name, value in inputs.items()}
    return Prompts(questions, prefix, tails, opens_thought)


def _tokenize(family: Family, texts: list[str]) -> list[list[int]]:
    return family.tokenizer(texts, add_special_tokens=False)["input_ids"]


def _end_of_media(text: str, placeholders: list[str]) -> int:
    """Counted from the left, so that a question which mentions a placeholder does not move it."""
    ends = dict.fromkeys(placeholders, 0)
    for placeholder in placeholders:
        found = text.find(placeholder, ends[placeholder])
        if found < 0:
            raise HallucError(f"This model's chat template does not write {placeholder}, so the medium would be lost.")
        ends[placeholder] = found + len(placeholder)
    return max(ends.values())
