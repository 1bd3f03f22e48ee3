"""What an agent had been told, and whether a mention occurs in it."""

import re
import string
from typing import Any
from urllib.parse import unquote

import msgspec

from spangauge_scorers.core.run import MEDIA_GAP, SHOWN_MEDIA, Run, ToolCall, ToolDeclaration
from spangauge_scorers.core.shared import once_if_shared
from spangauge_scorers.grounding.identifiers import Mention, plain_text
from spangauge_scorers.leaks.placeholders import MARK, digest_of

MOST_REPORTED = 5
"""How many mentions without a source a rationale names."""
SCANS_BEFORE_INDEX = 24
"""A few scans cost less than an index. Beyond them the index keeps long runs linear."""

_SEPARATORS = b"-_ .#/():*`"
_LOWER = bytes.maketrans(string.ascii_uppercase.encode(), string.ascii_lowercase.encode())
_ALPHANUMERIC = frozenset(string.ascii_letters + string.digits)
_WORD = re.compile(r"[a-z0-9]++(?:[-_.+@][a-z0-9]++)*+")
_NUMBER = re.compile(r"\d++")
_SPACED_OUT = re.compile(r"(?<![a-z0-9])(?=([a-z0-9]++(?:[ #/:]{1,2}\d++){1,6}+)(?![a-z]))")
_GROUPED = re.compile(r"(?<!\d)(?<!\d,)\d{1,3}(?:(?:[,'\u2019]\d{3})++|(?:,\d\d){1,6},\d{3})(?!,?\d)")
"""A number with thousands separators, Swiss and Indian ones included."""
_PREFIXED_NUMBER = re.compile(r"[a-z]{1,5}(\d{5,})")
_URL = re.compile(r"//(?:www\.)?([^\s\"<>\])#]+)")
_ORIGIN = re.compile(r"^(?:https?://)?(?:www\.)?")
_EXAMPLES = re.compile(r'(?:such as|[Ee]\.g\.|[Ff]or example|[Ee]xample:)(?:[^."\\);]|\.(?=\w)|\\")*+')
"""In JSON text, up to the end of the sentence or of the string."""
_encode = msgspec.json.Encoder(enc_hook=str).encode


class Evidence:
    def __init__(self, run: Run) -> None:
        """Starts with all that came before the run's first tool call."""
        self.gap = run.context_gap
        """Set if the agent saw something that the telemetry lacks: what that is."""
        if run.input is None:
            self.gap = self.gap or "the input was not captured"
        elif run.history is None:
            self.gap = self.gap or "the earlier turns were not captured"
        # Searched from the end: the likeliest sources come last.
        self._sources: list[Any] = [run.session_id, run.tools, run.inputs or None, run.instructions]
        if run.retrieved:
            self._sources += run.retrieved
        for message in run.history or ():
            self._sources.append(message.text)
            if message.text is None and message.role != "assistant":
                self.gap = "an earlier message was not captured"
        self._sources.append(run.input)
        self._run = run
        self._folded: list[tuple[str, bytes]] = []
        self._index: set[bytes] = set()
        self._bare_numbers: set[str] = set()
        self._context_added = self._indexed = self._scans = 0

    def add(self, value: Any) -> None:
        self._sources.append(value)

    def add_context(self, step: int | None = None) -> None:
        """What the model call `step` had been given, or all. A later prompt may only echo an invention."""
        run = self._run
        while (at := self._context_added) < len(run.context):
            if step is not None and at < len(run.context_steps) and run.context_steps[at] > step:
                break
            self._sources.append(run.context[at])
            if run.context[at] == SHOWN_MEDIA:
                self.gap = self.gap or MEDIA_GAP
            self._context_added += 1

    def add_outcome(self, call: ToolCall) -> None:
        self._sources.append(call.result)
        if call.error is not None:
            self._sources.append(call.error)
        elif call.result is None and not call.result_captured:
            self.gap = self.gap or f"the result of {call.name} was not captured"

    def holds(self, mention: Mention) -> bool:
        self._scans += 1
        # The kind of a secret depends on where it stands.
        if MARK in mention.text and (digest := digest_of(mention.text)):
            mention = Mention(digest)
        if self._scans > SCANS_BEFORE_INDEX:
            if self._in_index(mention):
                return True
        elif self._holds_verbatim(mention.text):
            return True
        if mention.kind == "link":
            return self._holds_link(mention.text)
        return self._holds_reformatted(mention.text)

    def _text(self, at: int) -> str:
        source = self._sources[at]
        if isinstance(source, str):
            return source
        if source is None:
            return ""
        tools = self._run.tools
        text = self._sources[at] = _tools_as_text(tools) if tools and source is tools else _as_text(source)
        return text

    def _holds_verbatim(self, wanted: str) -> bool:
        at = len(self._sources)
        while (at := at - 1) >= 0:
            text = self._text(at)
            if (start := text.find(wanted)) >= 0:
                end = start + len(wanted)
                if text[start - 1 : start] not in _ALPHANUMERIC and text[end : end + 1] not in _ALPHANUMERIC:
                    return True
        return False

    def _folded_texts(self) -> list[tuple[str, bytes]]:
        """Each source in lower case, and again without separators."""
        for at in range(len(self._folded), len(self._sources)):
            text = plain_text(self._text(at)).lower()
            # The original text is kept too, since "101,102" may be a list and not one number.
            text += "".join("\n" + re.sub(r"\D", "", number) for number in _GROUPED.findall(text))
            self._folded.append((text, _squeezed(text)))
        return self._folded

    def _in_index(self, mention: Mention) -> bool:
        texts = self._folded_texts()
        for text, _ in texts[self._indexed :]:
            words = _WORD.findall(text)
            self._bare_numbers.update(filter(str.isdigit, words))
            words += _NUMBER.findall(text) + _SPACED_OUT.findall(text)
            words += [link.rstrip(".,;") for link in _URL.findall(text)]
            self._index.update(_squeezed("\n".join(words)).split())
        self._indexed = len(texts)
        key = _squeezed(_address(mention.text) if mention.kind == "link" else mention.text)
        prefixed = _PREFIXED_NUMBER.fullmatch(key.decode())
        return key in self._index or (prefixed is not None and prefixed[1] in self._bare_numbers)

    def _holds_reformatted(self, wanted: str) -> bool:
        key = _squeezed(wanted.lower())
        letters = key.decode(errors="replace")
        if candidates := [text for text, squeezed in reversed(self._folded_texts()) if key in squeezed]:
            edge = "[0-9]" if key.isdigit() else "[a-z0-9]"
            body = f"[{re.escape(_SEPARATORS.decode())}]{{0,4}}".join(map(re.escape, letters))
            if any(map(re.compile(f"(?<!{edge}){body}(?!{edge})").search, candidates)):
                return True
        # The user gave the number alone, and the agent added the prefix that the tool asks for.
        if prefixed := _PREFIXED_NUMBER.fullmatch(letters):
            candidates = [text for text, _ in self._folded if prefixed[1] in text]
            return any(re.search(rf"(?<![a-z0-9_-]){prefixed[1]}(?![0-9])", text) for text in candidates)
        return False

    def _holds_link(self, link: str) -> bool:
        address = _address(link)
        base, _, last = address.replace("=", "=/").rpartition("/")
        template = base.replace("=/", "=") + ("" if base.endswith("=") else "/")
        for text, _ in reversed(self._folded_texts()):
            text = (unquote(text) if "%" in text else text).replace("&amp;", "&")
            if address in text and re.search(rf"(?<![a-z0-9-]){re.escape(address)}(?![a-z0-9-])", text):
                return True
            if base and (template + "{" in text or template + "<" in text):
                return self._holds_reformatted(last)
        return False


def _as_text(value: Any) -> str:
    try:
        return _encode(value).decode()
    except (TypeError, ValueError):  # keys or text that JSON cannot hold
        return str(value)


@once_if_shared
def _tools_as_text(tools: list[ToolDeclaration]) -> str:
    """A model may copy an example id from a tool's docs."""
    return _EXAMPLES.sub("", _as_text(tools))


def _squeezed(text: str) -> bytes:
    return text.encode(errors="replace").translate(_LOWER, _SEPARATORS)


def _address(link: str) -> str:
    """A link without what leaves it the same page: scheme, `www.`, fragment and final slash."""
    return _ORIGIN.sub("", unquote(link.partition("#")[0]).lower()).rstrip("/")
