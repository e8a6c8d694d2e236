"""Books for a task the GPUs that only its directives ask for."""

import math

from msgspec.structs import replace

from tuiplan.model.site.asks import asks_of
from tuiplan.model.site.machine import Machine
from tuiplan.model.task import Needs
from tuiplan.planning.fit.options import options


def with_directed_gpus(needs: Needs, machine: Machine) -> Needs:
    """Return the needs as if they had named those GPUs in `gpus`. Raises Unfit.

    A task that has `gpus` has said what it needs, and its directives then size its job.
    """
    directives, asked, _ = asks_of(needs.directives, machine)
    if needs.gpus or not asked:
        return needs
    ranks, threads = max(1, needs.ranks), needs.threads or 1
    count = asked.amount * {"rank": ranks, "core": ranks * threads}.get(asked.per, 1)
    needs = replace(
        needs,
        directives=directives,
        gpus=count if count < 1 else math.ceil(count),
        gpu_model=needs.gpu_model or asked.model,
        threads=threads if asked.is_shard or asked.per == "core" else needs.threads,
    )
    if asked.per == "node" and needs.ranks != 1:
        booking = options(needs, machine)[0].booking
        ranks_per_node = booking.ppn or needs.ranks_per_node
        return replace(needs, gpus=needs.gpus * booking.nodes, ranks_per_node=ranks_per_node)
    return needs
