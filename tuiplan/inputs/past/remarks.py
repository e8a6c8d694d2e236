"""What a reader of past jobs has to tell the user, beside the jobs."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from tuiplan.model.text import plural

_NAMED = 5  # places in one note


@dataclass(frozen=True)
class Remarks:
    skipped: Counter[str] = field(default_factory=Counter)
    doubts: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def doubt(self, words: str, place: str) -> None:
        self.doubts[words].append(place)

    def notes(self) -> list[str]:
        return [
            f"{plural(len(places), 'job')} ({', '.join(places[:_NAMED])}"
            f"{', ...' if len(places) > _NAMED else ''}): {words}"
            for words, places in self.doubts.items()
        ]
