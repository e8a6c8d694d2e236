"""What sets Grid Engine apart."""

from tuiplan.model.site.traits import Traits

GRID_ENGINE = Traits(
    backend="tuiplan.schedulers.sge.backend:GridEngine",
    reads_directives="tuiplan.schedulers.sge.asks:read",
    has_default_queue=False,
    avoids_hosts=True,
    reports_asked_size=True,
    programs=("qstat",),
    version_pattern=r"^(SGE|GE|UGE|AGE|OGS|OCS|GCS)\b",
    probe=("qconf", "-sql"),
    site_variables=r"SGE_(ROOT|CELL|\w+_PORT)",
    id_variable="JOB_ID",
    sign_variables=("SGE_JOB_SPOOL_DIR", "NSLOTS"),
    queue_variable="QUEUE",
    host_reader="sge",
    start_one=("qrsh", "-inherit", "-nostdin", "-noshell", "{host}"),
)
