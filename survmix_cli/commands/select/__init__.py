"""`survmix select`: stepwise choice of a model's terms."""

from survmix_cli.commands.select.command import run

__all__ = ["run"]
