"""A served model, asked so that each medium is encoded once here and cached by the server."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from lmms_eval_tasks.engine.api_client import ChatClient
from lmms_eval_tasks.engine.api_content import Part, medium_parts, text_part
from lmms_eval_tasks.engine.questions import Audio, Generation, Image, Question, Reply, Video
from lmms_eval_tasks.engine.settings import ApiSettings
from lmms_eval_tasks.errors import HallucError
from lmms_eval_tasks.files import weights_digest

Request = tuple[list[dict[str, Any]], Generation]
# More than one video's worth, so that a video which a server always rejects cannot end the run.
MAX_FAILURES_IN_A_ROW = 6
_OPENING_TRIES = 2


class ApiEngine:
    takes: tuple[type, ...] = (Image, Video, Audio)

    def __init__(self, given: ApiSettings) -> None:
        self._given = given
        self._client = ChatClient(given)
        self._pool = ThreadPoolExecutor(given.concurrency)
        self._failed_openings = 0
        self._fatal: HallucError | None = None
        self.concurrency = given.concurrency
        self.settings: dict[str, Any] = {
            "model": given.model,
            # A server does not say which weights it holds; a local one is often named after their folder.
            "revision": weights_digest(Path(given.model)) if Path(given.model, "config.json").is_file() else None,
            "base_url": self._client.base_url,
            **given.model_dump(include={"num_frames", "max_pixels", "reasoning_effort", "system_prompt"}),
        }

    def prepare(self, questions: Sequence[Question]) -> list[Request]:
        media = [
            medium_parts(medium, self._given.num_frames, self._given.max_pixels) for medium in questions[0].media()
        ]
        return [(self._messages(question, media), question.generation) for question in questions]

    def _messages(self, question: Question, media: list[list[Part]]) -> list[dict[str, Any]]:
        encoded = iter(media)
        messages: list[dict[str, Any]] = []
        if self._given.system_prompt and question.messages[0].role != "system":
            messages.append({"role": "system", "content": self._given.system_prompt})
        for message in question.messages:
            runs = [[text_part(part)] if isinstance(part, str) else next(encoded) for part in message.parts]
            parts = [part for run in runs for part in run]
            # Text-only servers refuse a list.
            only_text = all(part["type"] == "text" for part in parts)
            messages.append(
                {"role": message.role, "content": "".join(p["text"] for p in parts) if only_text else parts}
            )
        return messages

    def answer(self, prepared: list[Request]) -> list[Reply]:
        """One question goes ahead, so that the rest find the medium in the server's prefix cache."""
        replies: list[Reply] = []
        for request in prepared[:_OPENING_TRIES]:
            replies.append(self._pool.submit(self._ask, request).result())
            if not replies[-1].error:
                self._failed_openings = 0
                return replies + list(self._pool.map(self._ask, prepared[len(replies) :]))
        self._failed_openings += len(replies)
        if self._failed_openings >= MAX_FAILURES_IN_A_ROW:
            self._fatal = HallucError(
                f"{self._client.base_url} keeps failing: {replies[-1].error}\n"
                "Finished answers are saved: run the same command again to continue."
            )
            raise self._fatal
        return replies + [replies[-1]] * (len(prepared) - len(replies))

    def _ask(self, request: Request) -> Reply:
        if self._fatal:
            raise self._fatal
        try:
            return self._client.ask(*request)
        except HallucError as error:
            self._fatal = error
            raise
