"""The `ivec` command. Each subcommand imports its work only when it runs."""

import click

from ivec.cli import diarize, evaluate, stages, toolkit
from ivec.cli.console import CONTEXT
from ivec.systems.stages import Stage


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_InOrder, context_settings=CONTEXT)
@click.version_option(package_name="ivec")
def main() -> None:
    """I-vector / PLDA systems for interview speech. A research tool: it gives no diagnosis."""


for _command in (
    stages.run_command,
    *evaluate.COMMANDS,
    diarize.diarize,
    *toolkit.COMMANDS,
    *map(stages.stage_command, Stage),
    stages.recipe_command,
    stages.reproduce_command,
):
    main.add_command(_command)
