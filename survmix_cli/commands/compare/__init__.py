"""`survmix compare`."""

from survmix_cli.commands.compare.command import run

__all__ = ["run"]
