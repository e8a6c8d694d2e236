"""`tuiplan cores`."""

from typing import Any

import click

from tuiplan.cli.common import home_option, json_option, print_json, print_table, say
from tuiplan.resources.cores import inspect_cores


@click.command()
@click.option(
    "--fallback", type=click.IntRange(1), help="The answer when nothing at all limits this process."
)
@click.option(
    "--min", "--minimum", "minimum", type=click.IntRange(1), default=1, help="At least so many."
)
@click.option(
    "--fraction",
    type=click.FloatRange(0, 1, min_open=True),
    default=1.0,
    help="This part of them, rounded down.",
)
@click.option("--omit", type=click.IntRange(0), default=0, help="Leave so many free.")
@click.option("--max", "--maximum", "maximum", type=click.IntRange(1), help="At most so many.")
@click.option("--quiet", "-q", is_flag=True, help="Print only the number.")
@home_option
@json_option
def cores(as_json: bool, quiet: bool, home: object, **options: Any) -> None:
    """Show how many cores this process may use, which method decided, and the job's hosts.

    \b
    Example:
      make -j "$(tuiplan cores -q --omit 1)"
    """
    detected = inspect_cores(**options)
    answers = {name: answer for name, answer in detected.methods.items() if answer is not None}
    if as_json:
        print_json(detected._asdict() | {"methods": answers})
    elif quiet:
        say(str(detected.cores))
    else:
        say(f"{detected.cores} cores, decided by {detected.decided_by}\n")
        print_table(["method", "cores"], answers.items())
        say()
        print_table(["host", "cores"], detected.hosts.items())
