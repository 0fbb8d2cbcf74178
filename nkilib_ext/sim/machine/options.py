"""The choices that a launch is made with."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    target: str | None = None  # by default the environment's, and failing that Trn2
    hostile: bool = False  # settle open questions about the hardware unkindly
    record: bool = False  # keep an event for every instruction
