"""Text for the screen. Users' text goes through `plain`, and never through the markup parser."""

import math
from collections.abc import Mapping, Sequence

from rich.text import Text

from tuiplan.model.text import printable
from tuiplan.views.home_view import Cause

# Each state has a sign and a word, so that colour is never the only signal.
_LOOKS = {
    **dict.fromkeys(("done", "completed"), ("✓", "green")),
    **dict.fromkeys(("failed", "timeout", "lost", "memory"), ("✗", "red")),
    "running": ("▶", "cyan"),
    "queued": ("◷", "blue"),
    "pending": ("◷", "yellow"),
    "planned": ("○", ""),
    "blocked": ("■", "red"),
    "cancelled": ("–", "dim"),
    **dict.fromkeys(("interrupted", "unsaved"), ("↻", "yellow")),
    **dict.fromkeys(("sliced", "requeued"), ("»", "green")),
    "unknown": ("?", "yellow"),
}
_BAR = (
    ("done", "█", "green"),
    ("failed", "✗", "red"),
    ("blocked", "■", "red"),
    ("cancelled", "–", "dim"),
    ("running", "▓", "cyan"),
    ("queued", "░", "blue"),
    ("pending", "·", "dim"),
)


def plain(value: object, style: str = "") -> Text:
    return Text("-", "dim") if value is None else Text(printable(str(value)[:2000]), style)


def paragraph(text: str, style: str = "") -> Text:
    return Text("\n".join(map(printable, text.replace("\t", "    ").split("\n"))), style)


def state(name: str, label: str | None = None) -> Text:
    sign, colour = _LOOKS.get(name, _LOOKS["unknown"])
    return Text(f"{sign} {label or name}", colour)


def tally(counts: Mapping[str, int], width: float = math.inf, indent: int = 0) -> Text:
    """It goes on in a new line, with that indent, rather than pass the width."""
    text, column = Text(), indent
    for name, count in ((name, count) for name, count in counts.items() if count):
        part = state(name, f"{count:,} {name}")
        gap = "  " * bool(text)
        if text and column + len(gap) + len(part) > width:
            gap, column = "\n" + " " * indent, -1
        text.append(gap).append_text(part)
        column += len(gap) + len(part)
    return text or Text("none", "dim")


def cause(found: Cause, said: str) -> Text:
    example = f"  task {found.example}" + f": {said}" * bool(said)
    counted = state(found.state, f"{found.tasks:,} {found.state}")
    return Text.assemble(counted, "  ", plain(found.reason), plain(example, "dim"))


def progress(counts: Mapping[str, int], width: int) -> Text:
    """Every state that has a task gets a cell at least."""
    total = sum(counts.values()) or 1
    cells = {
        name: max(1, round(width * counts[name] / total)) for name, _, _ in _BAR if counts.get(name)
    }
    if cells:
        cells[max(cells, key=cells.__getitem__)] += width - sum(cells.values())
    return Text.assemble(*((sign * cells.get(name, 0), colour) for name, sign, colour in _BAR))


def gauge(used: float, limit: float | None, width: int = 5) -> Text:
    """Nothing where there is no limit."""
    if not limit or limit == float("inf"):
        return Text(" " * width)
    full = min(width, max(round(width * used / limit), int(used > 0)))
    return Text.assemble(
        ("█" * full, "yellow" if used >= limit else "cyan"), ("░" * (width - full), "dim")
    )


def chart(
    values: Sequence[float],
    height: int,
    styles: Sequence[str],
    top_label: str,
    ends: tuple[str, str],
) -> Text:
    """Columns of blocks, with the top value on the left and the ends of the time axis below."""
    top, margin = max(values, default=0) or 1, 9
    text = Text(no_wrap=True, overflow="crop")
    for row in range(height - 1, -1, -1):
        label = top_label if row == height - 1 else "" if row else "0"
        text.append(
            f"{label[: margin - 1]:>{margin - 1}}┤" if label else " " * (margin - 1) + "│", "dim"
        )
        for value, style in zip(values, styles, strict=True):
            eighths = max(int(value > 0), round(8 * height * value / top)) - 8 * row
            text.append(" ▁▂▃▄▅▆▇█"[min(8, max(0, eighths))], style)
        text.append("\n")
    return text.append(
        " " * margin + ends[0] + ends[1].rjust(max(0, len(values) - len(ends[0]))), "dim"
    )
