"""gpulake's one logger. The command line prints it, and inside a flow run Prefect's UI gets it too."""

import logging

log = logging.getLogger("gpulake")
