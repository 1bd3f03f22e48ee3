"""Claude, through Anthropic's Messages API or Amazon Bedrock."""

from importlib.util import find_spec
from inspect import signature
from typing import Any

import anthropic
from anthropic.types import Message

from spangauge_scorers.llm.credentials import ProviderLogin
from spangauge_scorers.llm.errors import JudgeError, error_for_status
from spangauge_scorers.llm.form import Form
from spangauge_scorers.llm.provider import Answer, JudgeRequest, truncated
from spangauge_scorers.llm.settings import JudgeSettings


class AnthropicConnection:
    def __init__(self, settings: JudgeSettings, access: ProviderLogin) -> None:
        self._settings = settings
        options: dict[str, Any] = {
            "base_url": access.base_url,
            "default_headers": dict(access.headers),
            "timeout": settings.timeout,
            "max_retries": 0,
            # A redirect would take the key's header to another host.
            "http_client": anthropic.DefaultHttpxClient(follow_redirects=False),
        }
        if "open_telemetry" in signature(anthropic.Anthropic).parameters:
            options["open_telemetry"] = False  # the judge's spans would be taken for an agent's
        self._client: anthropic.Anthropic | anthropic.AnthropicBedrock
        if settings.provider == "anthropic":
            # With no key at all the SDK would read ANTHROPIC_API_KEY.
            self._client = anthropic.Anthropic(api_key=access.key or "none", **options)
            return
        if not access.key and find_spec("boto3") is None:
            raise JudgeError(
                "credentials", "set AWS_BEARER_TOKEN_BEDROCK, or pip install 'spangauge[bedrock]' to sign in."
            )
        try:
            self._client = anthropic.AnthropicBedrock(
                api_key=access.key, aws_region=settings.region, **options
            )
        except Exception as error:  # no region, or a fault in AWS's own configuration files
            raise JudgeError("credentials", f"check `region` and the AWS profile. {error}") from None

    def send(self, question: JudgeRequest, form: Form) -> Answer:
        message = self._create(question, form)
        if not isinstance(message, Message) or not (message.content or message.usage):
            raise JudgeError("unreadable", f"it is not a message; check base_url. Got: {message}")
        usage = message.usage
        # Anthropic counts cached tokens apart from the rest of the prompt.
        prompt = usage and (
            usage.input_tokens,
            usage.cache_read_input_tokens,
            usage.cache_creation_input_tokens,
        )
        return Answer(
            "".join(block.text or "" for block in message.content or () if block.type == "text"),
            message.model,
            sum(filter(None, prompt or ())),
            usage.output_tokens if usage else None,
            _failure(message.stop_reason, form),
            usage.cache_read_input_tokens if usage else None,
        )

    def _create(self, question: JudgeRequest, form: Form) -> object:
        # As a plain body, because the SDK's named arguments differ between its versions.
        body: dict[str, Any] = {"system": question.system} if question.system else {}
        if question.schema:
            body["output_config"] = {"format": {"type": "json_schema", "schema": question.schema}}
        if self._settings.temperature is not None:
            body["temperature"] = self._settings.temperature
        try:
            return self._client.messages.create(
                model=self._settings.model,
                max_tokens=form.output_limit,
                messages=[{"role": "user", "content": question.user}],
                timeout=self._settings.timeout,
                extra_body=body,
            )
        except anthropic.APITimeoutError:
            raise JudgeError("timeout", f"the limit is {self._settings.timeout:g} s.") from None
        except anthropic.APIConnectionError as error:
            raise JudgeError("outage", f"{self._client.base_url}: {error.__cause__ or error}") from None
        except anthropic.APIStatusError as error:
            fault = error.body.get("error", error.body) if isinstance(error.body, dict) else error.body
            raise error_for_status(error.status_code, fault, error.response.headers) from None
        except Exception as error:
            if type(error) is RuntimeError or type(error).__module__.startswith("botocore"):  # from signing
                raise JudgeError("credentials", f"AWS: {error}") from None
            raise


def _failure(reason: str | None, form: Form) -> JudgeError | None:
    if reason == "max_tokens":
        return truncated(form.output_limit)
    if reason == "model_context_window_exceeded":
        return JudgeError("too_long", "it left no room for the reply.")
    return JudgeError("refusal", for_harm=True) if reason == "refusal" else None
