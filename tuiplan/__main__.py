"""`python -m tuiplan`, by which a task reaches tuiplan whatever its path is."""

from tuiplan.cli.main import main

main(prog_name="tuiplan")
