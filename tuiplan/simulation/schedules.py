"""A simulated schedule as CSV rows, and as a PBS-style log that can be read again."""

import re
import time
from collections.abc import Iterator, Sequence

from tuiplan.simulation.job import SimJob

COLUMNS = ("job", "submit", "start", "end", "nodes", "failures", "partition")


def _number(value: float) -> float:
    return int(value) if value == int(value) else value


def rows(jobs: Sequence[SimJob]) -> Iterator[tuple[object, ...]]:
    """Each job's last run."""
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
    """`epoch` is the Unix time of the trace's second 0. Stamps are in UTC."""
    lines = []
    for job in jobs:
        name, queued = re.sub(r"[;\s]", "_", job.name), int(epoch + job.submit)
        whole = round(job.request)
        common = (
            f"queue={job.queue} qtime={queued} Resource_List.nodect={job.nodes} "
            f"Resource_List.walltime={whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}"
            + "".join(
                f" {key}={value}"
                for key, value in (("user", job.user), ("project", job.project))
                if value
            )
        )
        lines.append((queued, f"Q;{name};queue={job.queue}"))
        for run in job.runs:
            start, end = int(epoch + run.start), int(epoch + run.end)
            facts = f"{name};{common} start={start}" + (
                f" exec_host={run.where}" if run.where else ""
            )
            lines.append((start, f"S;{facts}"))
            if run.failed:
                lines.append(
                    (
                        end,
                        (
                            f"F;{facts} frag_runtime={end - start} "
                            f"complete={(end - start) / max(1, job.run):.3f}"
                        ),
                    )
                )
                lines.append((int(end + repair), f"R;{run.where or 'node'};"))
            else:
                lines.append((end, f"E;{facts} end={end} runtime={end - start}"))
    lines.sort(key=lambda line: line[0])
    return [f"{time.strftime('%m/%d/%Y %H:%M:%S', time.gmtime(at))};{text}\n" for at, text in lines]
