"""grid worker"""

import socket
import time
from typing import Any

import click

from gridstation.cli.compute import checked_label, seconds
from gridstation.cli.options import current_grid, home_option
from gridstation.cli.output import dim, say, warn
from gridstation.cli.streams import outlast_output


@click.command()
@click.option("--temporal", metavar="HOST:PORT", help="The Temporal server. Default: compute.temporal.")
@click.option("--slots", type=click.IntRange(1, 1000), default=1, metavar="N", help="Jobs at once. Default: 1.")
@click.option(
    "--label", "labels", multiple=True, callback=checked_label, help="Also take jobs with this label. Repeatable."
)
@click.option("--plans", is_flag=True, help="Allow validation plans, which are shell code.")
@click.option("--agent", "agents", multiple=True, metavar="NAME", help="Allow this agent, on your login. Repeatable.")
@click.option("--program", "programs", multiple=True, metavar="NAME", help="Allow this program. Repeatable.")
@click.option(
    "--max-time", "max_seconds", default="2h", callback=seconds, metavar="TIME", help="The longest job. Default: 2h."
)
@click.option(
    "--name", default=lambda: socket.gethostname()[:64], callback=checked_label, help="Default: the host's name."
)
@home_option
def worker(temporal: str | None, **offered: Any) -> None:
    """Offer this machine to a station. Run it in a clone of the repository; it takes only what you allow.

    Agents, setup, copied files, variables and the sandbox come from this clone's own grid.toml, never from a job.
    """
    from gridstation.workers.offer import Offer, check_offer

    grid = current_grid()
    offer = Offer(**offered)
    config = check_offer(grid, offer, temporal)
    if warning := grid.sandbox.check():
        warn(str(warning))
    from gridstation.workers.worker import serve

    outlast_output()
    serve(grid, config, offer, lambda news: say(dim(time.strftime("%H:%M:%S ")), news))
