"""Runs an ADK agent or App on cases, each in a session of its own."""

import copy
from contextlib import aclosing
from typing import Any

from google.adk.agents import BaseAgent
from google.adk.apps import App
from google.adk.events import Event
from google.adk.runners import InMemoryRunner
from google.genai import types

from spangauge.datasets import Turn
from spangauge.datasets.history import as_events
from spangauge.evaluation.adapters.adk_replay import ReplayPlugin, beyond_replay
from spangauge.evaluation.adapters.adk_versions import ROOT, config_with_content
from spangauge.evaluation.adapters.base import Adapter, Played
from spangauge.evaluation.recordings import Replay

_USER = "user"


class ModelError(Exception):
    """ADK reports a refusal or a failed model call as an event, and raises nothing."""


def adapt(given: Any) -> Adapter | None:
    return AdkAgent(given) if isinstance(given, (App, ROOT)) else None


class AdkAgent(Adapter):
    sees_calls = False  # Its spans always show them.

    def __init__(self, agent: Any) -> None:
        self._app = agent if isinstance(agent, App) else App(name="evaluation", root_agent=agent)
        self._last_runner: InMemoryRunner | None = None

    def obstacle(self, replay: Replay) -> str | None:
        parts = {said: name for name, said in beyond_replay(self._app.root_agent) if name not in replay.real}
        if not parts:
            return None
        flags = " ".join(f"--real-tool {name}" for name in dict.fromkeys(parts.values()))
        return (
            f"These can act without a tool call, so they cannot be held back: {', '.join(parts)}. "
            f"To let only them really run, say {flags}."
        )

    async def ask(self, dialogue: Played, turn: Turn) -> str:
        runner, session_id = dialogue.memory = dialogue.memory or await self._open(dialogue)
        events = runner.run_async(
            user_id=_USER,
            session_id=session_id,
            new_message=types.UserContent(turn.input),
            run_config=config_with_content(),
        )
        answer, error = "", None
        async with aclosing(events):
            async for event in events:
                if event.is_final_response() and (text := _text(event)):
                    answer, error = text, None
                elif event.error_code:
                    error = f"{event.error_code}: {event.error_message or 'no answer'}"
        if error:
            raise ModelError(error)
        return answer

    async def close(self) -> None:
        # Once, not for each case: the runners share the agent's toolsets and the App's plugins.
        if self._last_runner:
            await self._last_runner.close()

    async def _open(self, dialogue: Played) -> tuple[InMemoryRunner, str]:
        """A new runner, so that no case sees the user state, memory or artifacts of another."""
        case = dialogue.case
        plugins = [*self._app.plugins, *([ReplayPlugin(dialogue)] if self.replay else [])]
        app = self._app.model_copy(update={"plugins": plugins})
        runner = self._last_runner = InMemoryRunner(app=app)
        sessions = runner.session_service
        session = await sessions.create_session(
            app_name=app.name, user_id=_USER, state=copy.deepcopy(case.state)
        )
        # ADK gives a turn to whoever spoke last.
        root = runner.agent
        speaker = root.find_agent(case.agent) if case.agent and isinstance(root, BaseAgent) else None
        for event in as_events(case.history, (speaker or root).name):
            await sessions.append_event(session, Event.model_validate(event))
        return runner, session.id


def _text(event: Event) -> str:
    parts = (event.content.parts if event.content else None) or []
    return "".join(part.text for part in parts if part.text and not part.thought)
