"""A model call that was recorded as the request and the response of the model's own API."""

from typing import Any

from spangauge.traces.dialects.messages import MessagePrompt, one_reply, read_turns, stated_reason
from spangauge.traces.dialects.step import Step
from spangauge.traces.dialects.values import first_of, mapping, mappings, text


def read_bodies(step: Step, given: Any, returned: Any, tools: Any = None) -> None:
    """Either may also be bare messages or text. `tools` are declarations recorded apart from the request."""
    request = given if type(given) is dict else {"messages": given}
    messages = first_of(request, "messages", "input", "contents", "prompt", "prompts")
    if type(messages) is list and len(messages) == 1 and type(messages[0]) in (list, str):
        messages = messages[0]  # A batch of one conversation.
    if type(messages) is str:
        messages = [{"role": "user", "content": messages}]
    instructions = first_of(request, "system", "instructions")
    step.prompt = MessagePrompt(messages, instructions, tools or request.get("tools"))
    replies, reason = _replies(returned)
    step.finish_reason = reason or step.finish_reason
    step.reply = one_reply(read_turns(replies))


def _replies(response: Any) -> tuple[Any, str | None]:
    """The messages and the finish reason in a response of OpenAI, Gemini, Anthropic or LangChain."""
    if type(response) is not dict:
        return [["assistant", response]] if type(response) is str else response, None
    generations = response.get("generations")
    batch = generations[0] if type(generations) is list and generations else None
    if choices := mappings(first_of(response, "choices", "candidates") or batch):
        details = mapping(choices[0].get("generation_info")) or choices[0]
        reply = first_of(choices[0], "message", "content", "text")
        reason = text(details.get("finish_reason")) or stated_reason(reply)
        return [["assistant", reply] if type(reply) is str else reply], reason
    if "output" in response:
        reason = (mapping(response.get("incomplete_details")) or {}).get("reason")
        return response["output"], text(reason) or ("stop" if response.get("status") == "completed" else None)
    return [response], text(response.get("stop_reason"))
