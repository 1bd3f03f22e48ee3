"""OpenAI's chat completions, as served by OpenAI, Azure, Databricks, Ollama, vLLM and the like."""

from typing import Any

import msgspec
import openai

from spangauge_scorers.llm.credentials import ProviderLogin
from spangauge_scorers.llm.errors import JudgeError, error_for_status
from spangauge_scorers.llm.form import Form
from spangauge_scorers.llm.provider import Answer, JudgeRequest, truncated
from spangauge_scorers.llm.settings import JudgeSettings


class _ReplyPart(msgspec.Struct):
    type: str = "text"
    text: Any = None
    refusal: str | None = None


class _Message(msgspec.Struct):
    content: str | list[_ReplyPart | str] | None = None
    refusal: str | None = None


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class OpenAiConnection:
    def __init__(self, settings: JudgeSettings, access: ProviderLogin) -> None:
        self._settings = settings
        self._client = openai.OpenAI(
            api_key=access.key or "none",  # with no key at all the SDK would read OPENAI_API_KEY
            base_url=access.base_url,
            default_headers=dict(access.headers),
            timeout=settings.timeout,
            max_retries=0,
            # A redirect to another host would carry every header but Authorization with it.
            http_client=openai.DefaultHttpxClient(follow_redirects=not access.headers),
        )
        # OpenAI's reasoning models refuse `max_tokens`, and some other servers ignore its successor.
        self._limit_names = ["max_tokens", "max_completion_tokens"]
        if settings.provider == "azure" or self._client.base_url.host.endswith((".openai.com", ".azure.com")):
            self._limit_names.reverse()

    def send(self, question: JudgeRequest, form: Form) -> Answer:
        body = self._complete(question, form)
        if not isinstance(body, dict) or not (body.get("choices") or body.get("usage")):
            raise JudgeError("unreadable", f"it is not a chat completion; check base_url. Got: {body}")
        try:
            text, failure = _read(msgspec.convert(body.get("choices"), list[_Choice])[0], form)
        except (msgspec.ValidationError, IndexError) as error:  # its tokens are spent all the same
            text, failure = "", JudgeError("unreadable", f"{error}. Got: {body}")
        usage = body.get("usage") or {}
        return Answer(text, body.get("model"), *_tokens(usage), failure, _cached(usage))

    def _complete(self, question: JudgeRequest, form: Form) -> object:
        request: dict[str, Any] = {
            "model": self._settings.model,
            "messages": [{"role": "user", "content": question.user}],
            self._limit_names[form.limit_renamed]: form.output_limit,
        }
        if question.system:
            request["messages"].insert(0, {"role": "system", "content": question.system})
        if question.schema:
            schema = {"name": "verdict", "strict": True, "schema": question.schema}
            request["response_format"] = {"type": "json_schema", "json_schema": schema}
        if self._settings.temperature is not None:
            request["temperature"] = self._settings.temperature
        try:
            # The SDK's types describe OpenAI's own replies only.
            response = self._client.chat.completions.with_raw_response.create(**request).http_response
        except openai.APITimeoutError:
            raise JudgeError("timeout", f"the limit is {self._settings.timeout:g} s.") from None
        except openai.APIConnectionError as error:
            raise JudgeError("outage", f"{self._client.base_url}: {error.__cause__ or error}") from None
        except openai.APIStatusError as error:
            raise error_for_status(error.status_code, error.body, error.response.headers) from None
        try:
            return response.json()
        except ValueError:
            return response.text


def _read(choice: _Choice, form: Form) -> tuple[str, JudgeError | None]:
    content = choice.message.content or []
    parts = [
        _ReplyPart(text=each) if isinstance(each, str) else each
        for each in (content if isinstance(content, list) else [content])
    ]
    text = "".join(str(part.text or "") for part in parts if part.type in ("text", "output_text"))
    if choice.finish_reason == "content_filter":
        return text, JudgeError("blocked", for_harm=True)
    if refusal := choice.message.refusal or "".join(part.refusal or "" for part in parts):
        return text, JudgeError("refusal", refusal)
    return text, truncated(form.output_limit) if choice.finish_reason == "length" else None


def _cached(usage: dict[str, Any]) -> int:
    return int((usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0)


def _tokens(usage: dict[str, Any]) -> tuple[int, int]:
    prompt = int(usage.get("prompt_tokens") or 0)
    cached = _cached(usage)
    if cached > prompt:  # some gateways count only the part that was not cached
        prompt += cached
    # Some servers count thinking in the total only.
    return prompt, max(int(usage.get("completion_tokens") or 0), int(usage.get("total_tokens") or 0) - prompt)
