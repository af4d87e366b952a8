"""A command's messages, progress bars and refusals, all on standard error."""

import logging
from typing import Any

import click

from ivec.api.reporting import reporting
from ivec.errors import IvecError

CONTEXT = {"help_option_names": ["-h", "--help"], "token_normalize_func": lambda name: name.replace("_", "-")}


class Command(click.Command):
    def invoke(self, ctx: click.Context) -> Any:
        logging.raiseExceptions = False  # a full disk stops the next real write, which says so once
        try:
            with reporting():
                return super().invoke(ctx)
        except IvecError as error:
            raise click.ClickException(str(error)) from None
