"""What keeps ticks coming: the daemon, a command that stands in for it, or cron."""

from tuiplan.daemon.service.control import running, start, stop
from tuiplan.daemon.service.logs import log, log_to
from tuiplan.daemon.service.serving import INTERVAL, serve

__all__ = ["INTERVAL", "log", "log_to", "running", "serve", "start", "stop"]
