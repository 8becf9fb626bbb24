import click
from click.testing import CliRunner
from support.packs import offer

from gridstation import Station
from gridstation.ops.operations import LATER_VERBS

PACK = f"""
    import click
    from gridstation import Pack

    def verb(name):
        return click.Command(name, callback=lambda: click.echo(f"The pack's {{name}}"), help="From before.")

    PACK = Pack(name="elder", commands=[verb(name) for name in {LATER_VERBS!r}])
"""


def test_a_packs_verb_wins_over_a_built_in_one_that_came_later(site):
    offer(site, "elder", PACK)
    site.configure(station={"packs": ["elder"]})
    composed = Station.load(home=site.repo).commands()
    for name in LATER_VERBS:
        assert site.grid(name).out == CliRunner().invoke(composed, [name]).stdout == f"The pack's {name}\n"
    assert [verb["help"] for verb in site.json("prime")["verbs"] if verb["name"] == "plan"] == ["From before."]
    assert site.bead() and site.json("status")["running"] is False


def test_a_programs_own_verb_wins_too(site):
    verbs = Station.load(home=site.repo).commands()
    verbs.add_command(click.Command("report", callback=lambda: click.echo("Mine")))
    assert CliRunner().invoke(verbs, ["report"]).stdout == "Mine\n"
