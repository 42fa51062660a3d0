"""`survmix select`."""

from survmix_cli.commands.select.command import run

__all__ = ["run"]
