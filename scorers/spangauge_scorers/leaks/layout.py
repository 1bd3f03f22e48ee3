"""Patterns for a value that stands below its label, as a model writes it in Markdown. They also read JSON."""

_NEW_LINE = r"(?:[\r\n]|\\{1,8}+[nr])"
_NEXT_TEXT = rf"{_NEW_LINE}(?:[ \t]|{_NEW_LINE}|\\{{1,8}}+t){{0,60}}+"

LINES_DOWN = (
    rf"[ *:\uff1a]{{0,6}}+{_NEXT_TEXT}(?:(?:```|~~~)\w{{0,20}}+{_NEXT_TEXT})?(?:[-*>•] )?"
    r"""(?:\\{0,15}+["']|[`*「“]){0,3}+"""
)
"""From a label to a later line's first word, past a code fence, a bullet, and quotes or emphasis."""

STANDS_ALONE = r"(?![:=(]| +[A-Za-z0-9=|-])"
"""After such a word: it starts no sentence, command or assignment."""
