"""Reads saved output of Grid Engine's `qacct -j`, and its `accounting` file."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from tuiplan.inputs.past.clocks import Clocks
from tuiplan.inputs.past.remarks import Remarks
from tuiplan.model.errors import located
from tuiplan.model.job import JobReport
from tuiplan.schedulers.sge import accounting

QACCT = re.compile(r"^jobnumber +[0-9]", re.MULTILINE)
LINE = re.compile(r"^(?:[^:\n]*:){5}[0-9]+:[^:\n]*:(?:-?[0-9]+:){6}", re.MULTILINE)
# Where qacct's fields are in a line of the file, by accounting(5).
_PLACES = {
    **{"qname": 0, "hostname": 1, "owner": 3, "jobname": 4, "jobnumber": 5, "qsub_time": 8},
    **{"start_time": 9, "end_time": 10, "failed": 11, "exit_status": 12, "ru_wallclock": 13},
    **{"project": 31, "slots": 34, "taskid": 35, "cpu": 36, "category": 39},
}
_FIELDS = 45  # in a whole line
_TIMES = ("qsub_time", "start_time", "end_time")


def jobs(
    text: str, place: str, remarks: Remarks, requests: Mapping[str, str]
) -> Iterator[tuple[str, JobReport]]:
    """Yield each run with its user's name."""
    all_records = accounting.records(text) if QACCT.search(text) else list(_lines(text, remarks))
    clocks, of_users = Clocks(all_records, _TIMES, remarks), defaultdict(list)
    for record in all_records:
        job = f"job {record['jobnumber']:.20}"
        with located(f"{place}, {job}"):
            clocks.settle(record, accounting.ran(record), job)
        of_users[record.get("owner", "")].append(record)
    for user, records in of_users.items():
        for report in accounting.runs(records, requests):
            yield user, report


def _lines(text: str, remarks: Remarks) -> Iterator[dict[str, str]]:
    for line in text.split("\n"):
        cells = line.strip().split(":")
        if len(cells) >= _FIELDS and cells[_PLACES["jobnumber"]].isdecimal():
            record = {name: cells[at] for name, at in _PLACES.items()}
            yield record | ({"taskid": "undefined"} if record["taskid"] == "0" else {})
        elif line.strip() and not line.lstrip().startswith("#"):
            remarks.skipped["not a line of the log"] += 1
