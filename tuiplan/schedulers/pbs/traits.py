"""What sets PBS and Torque apart."""

from msgspec.structs import replace

from tuiplan.model.site.traits import Traits

PBS = Traits(
    backend="tuiplan.schedulers.pbs.backend:Pbs",
    reads_directives="tuiplan.schedulers.pbs.asks:read",
    suspension_stops_clock=True,
    reports_asked_size=True,
    programs=("qstat",),
    version_pattern="pbs_version",
    probe=("qstat", "-B"),
    site_variables="PBS_(CONF_FILE|DEFAULT|SERVER)",
    id_variable="PBS_JOBID",
    queue_variable="PBS_QUEUE",
    host_reader="pbs",
    start_one=("pbsdsh", "-n", "{line}", "--"),
    node_file_variable="PBS_NODEFILE",
)
TORQUE = replace(
    PBS,
    version_pattern=r"^[Vv]ersion: \d",
    sign_variables=("PBS_NUM_PPN",),
    start_one=("pbsdsh", "-n", "{line}"),
)
