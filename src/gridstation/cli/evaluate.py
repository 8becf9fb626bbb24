"""grid eval"""

import sys
from pathlib import Path

import click

from gridstation.base.errors import GridError
from gridstation.base.text import cost, counted, dollars, one_line
from gridstation.cli.options import current_grid, report_options
from gridstation.cli.output import bold, dim, heading, report, say, table, warn
from gridstation.daemon.serving import Listener
from gridstation.engine.records import Event
from gridstation.evaluation.evaluate import Forecast, evaluate
from gridstation.evaluation.scores import CaseResult, Score, Scores
from gridstation.evaluation.scratch_station import missing_agent


@click.command("eval")
@click.argument("paths", metavar="[CASES]...", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--no-model", is_flag=True, help="Score the station's own checks alone. It spends nothing.")
@click.option("--circuit", metavar="NAME", help="The circuit whose critics are scored. The default is reviewed.")
@click.option("--yes", is_flag=True, help="Spend without asking.")
@report_options
def eval(paths: tuple[Path, ...], no_model: bool, circuit: str | None, yes: bool) -> None:
    """Score the station's checks and this home's critics on labelled changes. It says what it will spend, and asks.

    CASES are your own TOML files, or folders of them, in place of the built-in cases. Their scripts and plans are run.
    """
    if no_model and circuit:
        raise click.UsageError("--circuit chooses critics, and --no-model asks none.")
    grid = current_grid(start_one=True)
    missing = None if no_model else missing_agent(grid)
    if missing:
        warn(f"{missing.problem} So only the station's own checks are scored.")
    with_model = not (no_model or missing)

    def before_running(forecast: Forecast) -> None:
        say(_forecast(forecast), err=True)
        if not forecast.most_calls or yes:
            return
        if not sys.stdin.isatty():
            raise GridError("Nothing was spent.", "Agree with: --yes\nOr score the checks alone with: --no-model")
        click.confirm("Go on?", abort=True, err=True)

    name = circuit if circuit and with_model else "reviewed"
    scores = evaluate(
        grid, paths, name, Listener(_progress, warn), with_model=with_model, before_running=before_running
    )
    if sys.stderr.isatty():
        say(err=True)
    report(scores, _render)
    raise click.exceptions.Exit(1 if any(case.stopped is None for case in scores.cases) else 0)


def _forecast(forecast: Forecast) -> str:
    cases = counted(forecast.cases, "case")
    if not forecast.most_calls:
        return f"Running {cases}. No model is called."
    price = "This home has paid for no such call yet, so the cost is unknown"
    if forecast.usd_a_call is not None:
        price = f"At what this home has paid so far, that is about {dollars(forecast.usd_a_call * forecast.most_calls)}"
    calls = counted(forecast.most_calls, "model call")
    return f"{cases} will take up to {calls}. {price}. It stops at the day's budget, {dollars(forecast.budget_usd)}."


def _progress(event: Event) -> None:
    if event.kind in ("gate", "review") and sys.stderr.isatty():
        say(".", err=True, nl=False)


def _render(scores: Scores) -> None:
    groups = {
        "By kind": scores.by_kind,
        "By language": scores.by_language,
        "By check": scores.by_check,
        "By lane, of the cases that reached it": scores.by_lane,
    }
    for title, rows in groups.items():
        if rows:
            heading(title)
            table([[dim(""), dim("bad stopped"), dim("good stopped"), dim("")], *map(_row, rows)], indent=2)
    missed = [case for case in scores.cases if case.label == "bad" and case.stopped is False]
    _cases("Bad, and not stopped", [case for case in missed if case.mechanical or scores.with_model])
    _cases("Good, and stopped", [case for case in scores.cases if case.label == "good" and case.stopped])
    _cases("Not judged", [case for case in scores.cases if case.stopped is None])
    total, mechanical = scores.total, scores.mechanical
    say()
    bad, good = f"{total.bad_stopped} of {total.bad}", f"{total.good_stopped} of {total.good}"
    say(bold(f"Stopped {bad} bad changes, and {good} good ones."))
    if mechanical.bad:
        say(f"Of the bad ones that running or scanning could reveal: {mechanical.bad_stopped} of {mechanical.bad}.")
    spent = f"{counted(scores.calls, 'call')}, cost {cost(scores.cost_usd, scores.calls, scores.unpriced_calls)}."
    say(spent if scores.with_model else "No model was asked, so this scores the station's own checks alone.")


def _row(score: Score) -> list[str]:
    bad = f"{score.bad_stopped} of {score.bad}" if score.bad else ""
    good = f"{score.good_stopped} of {score.good}" if score.good else ""
    return [one_line(score.name, 40), bad, good, "" if score.cost_usd is None else dollars(score.cost_usd)]


def _cases(title: str, cases: list[CaseResult]) -> None:
    if cases:
        heading(title)
        table(
            (
                [
                    dim(case.file),
                    one_line(case.name, 50),
                    dim(one_line(case.reason if case.stopped is not False else case.kind)),
                ]
                for case in cases
            ),
            indent=2,
        )
