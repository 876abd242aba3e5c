"""A builder's model: local or served, asked many things at once, with replies saved for resuming."""

from collections.abc import Sequence

from lmms_eval_tasks.engine.api import ApiEngine, Request
from lmms_eval_tasks.engine.asking import ask_all
from lmms_eval_tasks.engine.loading import Lazy, engine_for
from lmms_eval_tasks.engine.questions import Generation, Medium, Message, Question, Reply
from lmms_eval_tasks.engine.settings import ApiSettings, LocalSettings, validated
from lmms_eval_tasks.errors import HallucError
from lmms_eval_tasks.replies import after_thought

# Room for a served model to reason first.
_SERVED_TOKENS = 4096


class _WholeReplies(ApiEngine):
    def answer(self, prepared: list[Request]) -> list[Reply]:
        """An empty or cut-off reply is a failure, so it is not saved either."""
        failure = Reply(error=f"the reply was empty, or cut off at {_SERVED_TOKENS} tokens")
        return [r if r.error or (r.text.strip() and not r.hit_limit) else failure for r in super().answer(prepared)]


class Asker:
    def __init__(
        self, name: str, base_url: str | None, num_frames: int, concurrency: int = 16, api_key_env: str | None = None
    ) -> None:
        self.name, self.is_local = name, base_url is None
        served = {"model": name, "base_url": base_url, "concurrency": concurrency, "api_key_env": api_key_env}
        given = {"num_frames": num_frames} | ({"pretrained": name} if self.is_local else served)
        settings = (
            validated(LocalSettings, given, "the options")
            if self.is_local
            else validated(ApiSettings, given, "the options")
        )
        self._engine = Lazy(
            lambda: _WholeReplies(settings) if isinstance(settings, ApiSettings) else engine_for(settings)
        )

    def question(
        self, *parts: str | Medium, tokens: int, examples: Sequence[tuple[str, str]] = (), yes_or_no: bool = False
    ) -> Question:
        shown = [
            Message(role, (text,)) for pair in examples for role, text in zip(("user", "assistant"), pair, strict=True)
        ]
        generation = Generation(
            tokens if self.is_local else _SERVED_TOKENS, force_choice=yes_or_no, choices=("Yes", "No") * yes_or_no
        )
        return Question((*shown, Message("user", parts)), generation)

    def ask(self, questions: Sequence[Question]) -> list[str]:
        """A failure stops the build: dropping its items would bias the data."""
        replies = ask_all(self._engine(), questions) if questions else []
        if errors := [reply.error for reply in replies if reply.error]:
            raise HallucError(
                f"{len(errors)} of {self.name}'s calls failed ({errors[0]}). Run the same command to retry them."
            )
        return [(after_thought(reply.text) or "").strip() for reply in replies]
