"""The options of srun from Slurm 22.05 to 26.05: most of sbatch's, and its own."""

from tuiplan.getopt import sbatch
from tuiplan.getopt.scanner import names, pairs

_SBATCH = sbatch.GRAMMAR
_OF_SBATCH_ALONE = names(
    """array batch export-file external get-user-env gid ignore-pbs kill-on-invalid-dep no-requeue
    requeue uid wait wait-all-nodes wrap"""
)
_VALUED = names(
    """accel-bind bcast-exclude cpu-bind epilog het-group ignore-signals jobid mpi msg-timeout
    prolog relative slurmd-debug task-epilog task-prolog threads treewidth wait"""
)
_FLAGS = names(
    """async disable-status exact interactive label multi-prog no-allocate preserve-env
    quit-on-interrupt unbuffered wait-for-children whole"""
)
_OPTIONAL = names(
    "bcast compress external-launcher immediate kill-on-bad-exit overlap pty send-libs x11"
)
_SHORT = pairs(
    """E=preserve-env I=immediate K=kill-on-bad-exit l=label r=relative T=threads u=unbuffered
    X=disable-status Z=no-allocate"""
)
GRAMMAR = _SBATCH._replace(
    valued=(_SBATCH.valued - _OF_SBATCH_ALONE) | _VALUED,
    flags=(_SBATCH.flags - _OF_SBATCH_ALONE) | _FLAGS,
    optional=(_SBATCH.optional - _OF_SBATCH_ALONE) | _OPTIONAL,
    short={letter: name for letter, name in _SBATCH.short.items() if name != "array"} | _SHORT,
    aliases={**_SBATCH.aliases, "cpu_bind": "cpu-bind", "pack-group": "het-group"},
)
