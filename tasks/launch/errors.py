"""How launching can go wrong."""

from gpulake.base.errors import GpulakeError


class LaunchError(GpulakeError):
    """The run could not begin. It lands as failed, with this as its reason."""


class LostContactError(GpulakeError):
    """The job may well be running, so its run stays in the spool."""
