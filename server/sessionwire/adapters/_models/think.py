"""Separates a leading `<think>` block from the answer, however the chunks split its tags."""

from typing import Literal

OPEN, CLOSE = "<think>", "</think>"


class ThinkSplitter:
    def __init__(self) -> None:
        self._phase: Literal["start", "opened", "thought", "closed", "answer"] = "start"
        self._held = ""

    def split(self, text: str) -> tuple[str, str]:
        """The reasoning and the answer in this text. What may yet become a tag is held back."""
        if self._phase == "answer":
            return "", text
        text, self._held, thought = self._held + text, "", ""
        if self._phase == "start":
            if text.lstrip().startswith(OPEN):
                text, self._phase = text.lstrip().removeprefix(OPEN), "opened"
            elif OPEN.startswith(text.lstrip()):
                text, self._held = "", text
            else:
                self._phase = "answer"
        if self._phase == "opened" and (text := text.lstrip()):
            self._phase = "thought"
        if self._phase == "thought":
            thought, closed, text = text.partition(CLOSE)
            if closed:
                self._phase = "closed"
            elif (last := thought.rfind("<")) >= 0 and CLOSE.startswith(thought[last:]):
                thought, self._held = thought[:last], thought[last:]
        if self._phase == "closed" and (text := text.lstrip()):
            self._phase = "answer"
        return thought, text

    def rest(self) -> tuple[str, str]:
        held, self._held = self._held, ""
        return (held, "") if self._phase == "thought" else ("", held)
