"""What sets the simulated scheduler apart."""

from tuiplan.model.site.traits import Traits

SIMULATED = Traits(
    backend="tuiplan.schedulers.simulated.backend:Simulated",
    has_site=False,
    virtual_clock=True,
    avoids_hosts=True,
)
