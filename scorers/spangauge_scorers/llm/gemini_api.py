"""Gemini, through the Gemini API or Vertex AI."""

import math
import os
import re

import httpx
from google import genai
from google.auth.exceptions import GoogleAuthError, TransportError
from google.genai import errors, types

from spangauge_scorers.llm.credentials import ProviderLogin
from spangauge_scorers.llm.errors import JudgeError, error_for_status
from spangauge_scorers.llm.form import Form
from spangauge_scorers.llm.provider import Answer, JudgeRequest, truncated
from spangauge_scorers.llm.settings import JudgeSettings

_HARMS = ("SAFETY", "BLOCKLIST", "PROHIBITED_CONTENT")
_BLOCKS = (*_HARMS, "RECITATION", "SPII", "MODEL_ARMOR")
_RETRY_DELAY = re.compile(r"'retryDelay': '(\d+(?:\.\d+)?)s'")
_SHORTEST_DEADLINE_S = 10


class GeminiConnection:
    def __init__(self, settings: JudgeSettings, access: ProviderLogin) -> None:
        self._settings, self._vertex = settings, access.vertex
        # The SDK would pass `timeout` on as the server's deadline, and Gemini refuses a short one.
        deadline = max(_SHORTEST_DEADLINE_S, math.ceil(settings.timeout))
        # The SDK's default for the Gemini API depends on its version, and v1 lacks aliases and previews.
        is_chosen = access.vertex or os.environ.get("GOOGLE_GENAI_API_VERSION")
        options = types.HttpOptions(
            base_url=access.base_url,
            api_version=None if is_chosen else "v1beta",
            headers={"X-Server-Timeout": str(deadline), **access.headers},
            timeout=max(1, round(settings.timeout * 1000)),
            retry_options=types.HttpRetryOptions(attempts=1),
            httpx_client=httpx.Client(),  # the SDK passes on the errors of whichever HTTP library it picks
        )
        try:
            self._client = genai.Client(
                vertexai=access.vertex,
                api_key=access.key,
                project=settings.project,
                location=_location(settings),
                http_options=options,
            )
        except (GoogleAuthError, ValueError) as error:
            raise JudgeError("credentials", access.redact(str(error))) from None

    def send(self, question: JudgeRequest, form: Form) -> Answer:
        response = self._generate(question, form)
        content = response.candidates[0].content if response.candidates else None
        parts = content.parts if content and content.parts else []
        usage = response.usage_metadata
        return Answer(
            "".join(part.text for part in parts if part.text and not part.thought),
            response.model_version,
            usage.prompt_token_count if usage else None,
            (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0) if usage else None,
            self._failure(response, form),
            usage.cached_content_token_count if usage else None,
        )

    def _generate(self, question: JudgeRequest, form: Form) -> types.GenerateContentResponse:
        config = types.GenerateContentConfig(
            system_instruction=question.system or None,
            response_mime_type="application/json" if question.schema else None,
            response_json_schema=question.schema,
            max_output_tokens=form.output_limit,
            temperature=self._settings.temperature,
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
        )
        try:
            return self._client.models.generate_content(
                model=self._settings.model, contents=question.user, config=config
            )
        except httpx.TimeoutException:
            raise JudgeError("timeout", f"the limit is {self._settings.timeout:g} s.") from None
        except (httpx.RequestError, TransportError) as error:
            raise JudgeError("outage", f"{self._settings.base_url or 'Gemini'}: {error}") from None
        except GoogleAuthError as error:
            raise JudgeError("credentials", str(error)) from None
        except errors.APIError as error:
            failure = _error_for(error)
            if self._vertex and error.code == 404:  # no other region is tried: the law may require it
                failure.detail = f"few regions serve each model; try `location: global`. {failure.detail}"
            raise failure from None

    def _failure(self, response: types.GenerateContentResponse, form: Form) -> JudgeError | None:
        if response.prompt_feedback and (block := response.prompt_feedback.block_reason):
            return JudgeError("blocked", f"the prompt, for {block.value}.", for_harm=block in _HARMS)
        reason = response.candidates[0].finish_reason if response.candidates else None
        if reason is None or reason == "STOP":
            return None
        if reason == "MAX_TOKENS":
            return truncated(form.output_limit)
        cause = "blocked" if reason in _BLOCKS else "refusal"
        return JudgeError(cause, f"it stopped for {reason.value}.", for_harm=reason in _HARMS)


def _location(settings: JudgeSettings) -> str | None:
    """New models are served at the global endpoint first, and older SDKs have no default."""
    if settings.location or not settings.project:
        return settings.location
    return os.environ.get("GOOGLE_CLOUD_LOCATION") or "global"


def _error_for(error: errors.APIError) -> JudgeError:
    """Gemini reports a wrong key as HTTP 400, and puts the time to wait in the body."""
    details = str(error.details)
    if "API_KEY_INVALID" in details:
        return JudgeError("credentials", f"HTTP {error.code}: {error.message}")
    fault = {"message": error.message or details, "details": details}
    failure = error_for_status(error.code, fault, getattr(error.response, "headers", {}))
    if failure.retry_after is None and (delay := _RETRY_DELAY.search(details)):
        failure.retry_after = float(delay[1])
    return failure
