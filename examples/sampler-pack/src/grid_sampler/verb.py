"""A verb: `grid patches`."""

import click

from grid_sampler.delivery import patch_folder
from gridstation import Station, pass_station


@click.command()
@pass_station
def patches(station: Station) -> None:
    """List the patches that the station has written."""
    for root in station.roster.values():
        for file in sorted(patch_folder(root).glob("*.patch")):
            click.echo(file)
