"""Writes a simulated schedule as CSV rows, and as a PBS-style log that can be read again."""

import re
import time
from collections.abc import Iterator, Sequence
from operator import itemgetter

from tuiplan.simulation.job import SimJob

COLUMNS = ("job", "submit", "start", "end", "nodes", "failures", "partition")


def _number(value: float) -> float:
    return int(value) if value == int(value) else value


def rows(jobs: Sequence[SimJob]) -> Iterator[tuple[object, ...]]:
    """Yield each job's last run."""
    for job in jobs:
        last = job.runs[-1]
        yield (
            job.name,
            *map(_number, (job.submit, last.start, last.end)),
            job.nodes,
            len(job.runs) - 1,
            last.where,
        )


def log_lines(jobs: Sequence[SimJob], epoch: float, repair: float) -> list[str]:
    """Return the log, with stamps in UTC. `epoch` is the Unix time of the trace's second 0."""
    records = [record for job in jobs for record in _records(job, epoch, repair)]
    return [
        f"{time.strftime('%m/%d/%Y %H:%M:%S', time.gmtime(stamp))};{text}\n"
        for stamp, text in sorted(records, key=itemgetter(0))
    ]


def _records(job: SimJob, epoch: float, repair: float) -> Iterator[tuple[int, str]]:
    name, queued = re.sub(r"[;\s]", "_", job.name), int(epoch + job.submit)
    minutes, seconds = divmod(round(job.request), 60)
    common = (
        f"{name};queue={job.queue} qtime={queued} Resource_List.nodect={job.nodes} "
        f"Resource_List.walltime={minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    )
    common += f" user={job.user}" if job.user else ""
    common += f" project={job.project}" if job.project else ""
    yield queued, f"Q;{name};queue={job.queue}"
    for run in job.runs:
        start, end = int(epoch + run.start), int(epoch + run.end)
        facts = f"{common} start={start}" + (f" exec_host={run.where}" if run.where else "")
        yield start, f"S;{facts}"
        if run.failed:
            complete = (end - start) / max(1, job.run)
            yield end, f"F;{facts} frag_runtime={end - start} complete={complete:.3f}"
            yield int(end + repair), f"R;{run.where or 'node'};"
        else:
            yield end, f"E;{facts} end={end} runtime={end - start}"
