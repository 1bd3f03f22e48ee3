"""What was said in a run: the user's message, the turns before it, and the answer."""

import msgspec

from spangauge.traces.dialects.exchanges import Exchange
from spangauge.traces.dialects.failures import was_stopped
from spangauge.traces.dialects.frameworks import framework_of
from spangauge.traces.dialects.step import ModelMessage, Prompt, Step
from spangauge.traces.otlp.records import Span
from spangauge_scorers.core.finish_reasons import standard_reason
from spangauge_scorers.core.run import Message, Run, ToolCall


def finish_reason(step: Step) -> str | None:
    return step.finish_reason and standard_reason(step.finish_reason)


def read_opening(run: Run, prompt: Prompt) -> bool:
    """Fills in what the first model call was sent. True if the turn had begun before that call."""
    turns = prompt.turns()
    instructions = prompt.instructions()
    if system := [words for turn in turns if turn.role == "system" for words in turn.texts]:
        instructions = "\n".join(dict.fromkeys(filter(None, [instructions, *system])))
    run.instructions = instructions or None
    for index in range(len(turns) - 1, -1, -1):
        if turns[index].role == "user" and not turns[index].results:
            run.input = turns[index].text
            run.history = _history(turns[:index]) if index else []
            for turn in turns[index:]:
                if turn.requests or turn.results:
                    return True
            break
    return False


def _history(turns: list[ModelMessage]) -> list[Message]:
    messages: list[Message] = []
    asked: list[ToolCall] = []
    answered = 0
    for turn in turns:
        for result in turn.results:
            by_id = (call.name for call in asked if result.id and call.id == result.id)
            name = result.name or next(by_id, asked[answered].name if answered < len(asked) else None)
            value = result.value
            words = value if type(value) is str else msgspec.json.encode(value).decode()
            messages.append(Message("tool", words, tool=name))
            answered += 1
        if turn.role == "assistant":
            calls = [ToolCall(name=each.name, args=each.args, id=each.id) for each in turn.requests]
            # Parallel calls may come as one message each.
            asked, answered = calls if answered else asked + calls, 0
            messages.append(Message("assistant", turn.text, calls))
        elif turn.role == "tool" and not turn.results:
            messages.append(Message("tool"))
        elif turn.role == "user" and (turn.texts or not turn.results):
            messages.append(Message("user", turn.text))
    return messages


def is_answer_hidden(own: list[Exchange], spans: list[Span]) -> bool:
    """The last reply only went to the app's own code."""
    model = (last := own[-1]).model
    if not (model and not last.calls and (framework := framework_of(model.span))):
        return False
    is_first = len(own) == 1 or own[-2].place.agent != last.place.agent
    return framework.hides_answer(model, spans, is_agents_first=is_first)


def has_unseen_answer(own: list[Exchange], spans: list[Span]) -> bool:
    """A tool ended the turn, or the last model call gave a whole reply that was not captured."""
    model, tools = own[-1].model, own[-1].tools
    if model is None:
        return False
    if tools:
        # A tool that ends a loop says nothing, so the answer is an earlier draft.
        has_draft = any(each.model and each.model.reply and each.model.reply.texts for each in own)
        has_ended = any(tool.ends_turn and not (tool.span.failed or tool.error) for tool in tools)
        return has_ended and (has_draft or not model.has_content)
    # With content on, some instrumentations record an empty reply or a refusal as none.
    if model.has_content or model.span.failed or is_answer_hidden(own, spans):
        return False
    if model.input_tokens is None and model.output_tokens is None:  # as in many streams
        return finish_reason(model) == "stop"
    has_written = model.output_tokens not in (None, 0, model.reasoning_tokens)
    return has_written and finish_reason(model) in (None, "stop")


def read_replies(run: Run, exchanges: list[Exchange], *, answered: bool) -> None:
    """Fills in the answer, if the run got as far as giving one, and what was said on the way.

    Takes the exchanges that have a model call.
    """
    if not exchanges or (last := exchanges[-1].model) is None:
        return
    run.finish_reason = finish_reason(last)
    final, tools = last.reply, exchanges[-1].tools
    if run.guardrail is not None:
        if final and not final.requests:
            exchanges = exchanges[:-1]  # The user never saw it.
    elif answered:
        # Of a stream that the caller closed, the words so far are the answer.
        if final and not final.requests and (not last.span.failed or (was_stopped(last.span) and final.text)):
            run.output = final.answer
            exchanges = exchanges[:-1]
        for tool in tools:
            if tool.output is not None and not tool.span.failed:
                run.output, run.outputs = tool.output, tool.outputs
    for exchange in exchanges:
        if (reply := exchange.model and exchange.model.reply) and reply.texts and (words := reply.text):
            run.intermediate.append(words)
