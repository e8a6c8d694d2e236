"""The full text listings of qstat and pbsnodes.

Their JSON is not used: one odd value in anybody's job makes the whole document invalid.
"""

import re

Record = dict[str, str]

_REPEATED = ("max_", "queued_jobs_threshold")  # one line for each rule


def records(text: str, heading: str) -> dict[str, Record]:
    """Return each record by its name. `heading` stands before that, such as `Job Id: `."""
    by_name: dict[str, Record] = {}
    # A variable's value can look like a heading, but not like one after an empty line.
    for part in re.split(rf"(?:\A\n*|\n\n+){re.escape(heading)}(?=\S+\n +\S+ = )", text)[1:]:
        name, _, body = part.replace("\n\t", "").partition("\n")
        record = by_name.setdefault(name, {})
        for key, value in re.findall(r"^ {4,5}(\S+) = (.*)$", body, re.MULTILINE):
            if key.startswith(_REPEATED) and key in record:
                record[key] += f",{value}"
            record.setdefault(key, value.strip())  # it can look like an attribute too
    return by_name
