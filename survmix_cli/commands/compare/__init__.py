"""`survmix compare`: several models or methods, on the same rows."""

from survmix_cli.commands.compare.command import run

__all__ = ["run"]
