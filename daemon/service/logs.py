"""The daemon's log."""

import logging
import logging.handlers

from tuiplan.home.paths import Home

log = logging.getLogger("tuiplan")

_LOG_BYTES = 5 << 20
_LOGS_KEPT = 3


def log_to(home: Home, *, also_stderr: bool = False) -> None:
    handlers: list[logging.Handler] = [
        logging.handlers.RotatingFileHandler(
            home.daemon_log, maxBytes=_LOG_BYTES, backupCount=_LOGS_KEPT, errors="replace"
        )
    ]
    if also_stderr:
        handlers.append(logging.StreamHandler())
    for handler in handlers:
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        log.addHandler(handler)
    log.setLevel(logging.INFO)
    logging.raiseExceptions = False  # a full disk is reported once, not for each line
