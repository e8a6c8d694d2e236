"""`tuiplan report`."""

import csv
import math
import re
import sys
from typing import Any

import click

from tuiplan.accounting.intensity import YEARLY
from tuiplan.accounting.ledger import MEASURES, equivalents
from tuiplan.cli.common import home_option, json_option, note, print_json, print_table, say
from tuiplan.cli.selecting import selection_options
from tuiplan.client import Client
from tuiplan.home.paths import Home
from tuiplan.inputs import values
from tuiplan.inputs.dates import parse_since
from tuiplan.model.errors import InputError
from tuiplan.model.selection import Selection
from tuiplan.model.text import plural, spreadsheet_cell
from tuiplan.model.units import format_grams, format_number, format_scaled
from tuiplan.views import reports

_ROWS_SHOWN = 60


@click.command()
@click.option(
    "--by", type=click.Choice(reports.BY, case_sensitive=False), default="group", show_default=True
)
@click.option(
    "--since", metavar="DATE", help="From this date (UTC), or so long ago: 2026-01-31, 30d."
)
@click.option("--until", metavar="DATE", help="Up to this moment, or to the end of this day.")
@click.option("--region", help="Use this region's intensity, such as FR.")
@click.option("--csv", "as_csv", is_flag=True, help="Print the rows as CSV.")
@selection_options
@home_option
@json_option
def report(
    home: Home,
    as_json: bool,
    as_csv: bool,
    by: str,
    since: str | None,
    until: str | None,
    region: str | None,
    selection: Selection,
) -> None:
    """Account for all your jobs: core-hours, HS06 (the same as HS23), energy and CO2.

    With a selection of tasks, it gives their part of the jobs that ran them.

    \b
    Example:
      tuiplan report --by day --since 2026-01-01 --region GB
    """
    if as_json and as_csv:
        raise InputError("give --json or --csv, not both")
    client = Client(home, note)
    now = client.now()
    first = parse_since(since, now) if since else -math.inf
    last = _end_of(until, now) if until else math.inf
    if first >= last:
        raise InputError("--since must come before --until")
    with client.look_with_fresh_grid() as look:
        accounts = look.accounts(region)
        intensity = accounts.grid
        if region and not len(intensity):
            raise values.unknown("region", region, YEARLY)
        made = accounts.report(by, first, last, selection)
    if as_json:
        print_json(vars(made) | {"intensity": intensity.source})
    elif as_csv:
        columns = list(made.rows[0]) if made.rows else [by, "jobs", *MEASURES, "used_core_hours"]
        csv.writer(sys.stdout).writerows(
            [columns, *([spreadsheet_cell(row[name]) for name in columns] for row in made.rows)]
        )
    else:
        _show(made, intensity.source)


def _end_of(text: str, now: float) -> float:
    is_day = ":" not in text and len(re.findall(r"\d+|[A-Za-z]{3,}", text)) == 3
    return parse_since(text, now) + 86400 * is_day


def _show(made: reports.Report, source: str) -> None:
    if not made.rows:
        say("No job has run in that time. `tuiplan import` reads past jobs from the scheduler.")
        return
    most = max(row["co2_g"] or 0 for row in made.rows) or 1

    def cells(name: object, row: dict[str, Any], bar: bool = True) -> list[object]:
        used = row["used_core_hours"]
        return [
            *(str(name)[:40], row["jobs"], format_number(row["core_hours"])),
            f"{used / row['core_hours']:.0%}" if used is not None and row["core_hours"] else None,
            *(
                format_scaled(row["hs06_seconds"]),
                format_number(row["kwh"]),
                format_grams(row["co2_g"]),
            ),
            "█" * round(16 * (row["co2_g"] or 0) / most) * bar,
        ]

    shown = made.rows[-_ROWS_SHOWN:] if made.by in ("job", "day") else made.rows[:_ROWS_SHOWN]
    rows = [
        cells(f"{row['job']} ({row['scheduler_id']})" if made.by == "job" else row[made.by], row)
        for row in shown
    ]
    print_table(
        [made.by, "jobs", "core-hours", "used", "HS06/HS23-s", "kWh", "CO2", ""],
        [*rows, cells("total", made.total, False)],
    )
    if len(shown) < len(made.rows):
        say(f"{len(shown)} of {len(made.rows):,} rows are shown; --csv gives all.")
    if grams := made.total["co2_g"]:
        say(f"\nThat is like {equivalents(grams)}.")
        say(
            f"Intensity: {source}. "
            f"On the world's average it would be {format_grams(made.total['co2_global_g'])}."
        )
    if made.unknown:
        named = ", ".join(str(job["scheduler_id"] or job["job"]) for job in made.unknown[:8])
        say(
            "Unknown, and not in the totals: "
            f"{plural(len(made.unknown), 'job')} ({named}): {made.unknown[0]['reason']}."
        )
    if made.estimates:
        say(
            "\nThese are estimates, since the machine file is silent:\n  "
            + "\n  ".join(made.estimates)
        )
    for line in made.notes:
        say(line)
