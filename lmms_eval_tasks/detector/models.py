"""A language or multimodal model in one of the detector's roles, with each call recorded."""

import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from lmms_eval_tasks.detector.config import ServedModel
from lmms_eval_tasks.detector.trace import Call
from lmms_eval_tasks.engine.loading import Lazy, engine_for
from lmms_eval_tasks.engine.questions import Question, Reply
from lmms_eval_tasks.engine.settings import LocalSettings

_Parsed = TypeVar("_Parsed")


class Model:
    def __init__(self, name: str, settings: LocalSettings | ServedModel) -> None:
        self.name = name
        self.is_local = isinstance(settings, LocalSettings)
        self.engine = Lazy(lambda: engine_for(settings))
        self._prices = settings.dollars_per_million if isinstance(settings, ServedModel) else (0.0, 0.0)

    def ask(self, role: str, questions: Sequence[Question], calls: list[Call]) -> tuple[list[Reply], Call]:
        """One call: a request to a served model, or one pass of a local model over any number of questions."""
        engine, start = self.engine(), time.perf_counter()
        replies = engine.answer(engine.prepare(questions))
        read = sum(reply.input_tokens - reply.cached_tokens * self.is_local for reply in replies)
        written = sum(reply.output_tokens for reply in replies)
        call = Call(
            role=role,
            model=self.name,
            seconds=time.perf_counter() - start,
            input_tokens=read,
            output_tokens=written,
            cost=(read * self._prices[0] + written * self._prices[1]) / 1e6 if self._prices else None,
            error=next((reply.error or "the reply is empty" for reply in replies if not reply.text.strip()), None),
        )
        calls.append(call)
        return replies, call

    def ask_for(
        self, role: str, question: Question, calls: list[Call], parse: Callable[[str], _Parsed | None]
    ) -> _Parsed | None:
        """Whatever a server promises about formats, the reply counts only if `parse` accepts it."""
        (reply,), call = self.ask(role, [question], calls)
        if reply.hit_limit and not self.is_local:
            call.error = "the reply was cut off; raise max_new_tokens"
        parsed = None if call.error else parse(reply.text)
        call.invalid = parsed is None and not call.error
        return parsed
