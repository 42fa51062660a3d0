"""`survmix study`: simulate experiments from a stated truth, fit them, and see how the models do."""

from survmix_cli.commands.study.command import run

__all__ = ["run"]
