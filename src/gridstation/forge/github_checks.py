"""Reads which checks have failed on a commit from GitHub's answers."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from msgspec import Struct

from gridstation.extension.forge import FailedCheck
from gridstation.forge.client import Json

# A run that was cancelled, could not start or awaits approval says nothing about the change.
_FAILED = ("FAILURE", "TIMED_OUT", "ERROR")


class CheckRun(Struct, frozen=True):
    """One run of a check. A later one replaces it only if its name, `source` and `event` are all the same."""

    check: FailedCheck
    failed: bool
    number: int = 0
    source: str = ""
    """The workflow or the app that ran it."""
    event: str = ""


def failed_checks(runs: Iterable[CheckRun]) -> tuple[FailedCheck, ...]:
    """Return the checks whose last run failed. One that ran for several events is named with its event."""
    latest = {(run.check.name, run.source, run.event): run for run in sorted(runs, key=lambda run: run.number)}
    events = Counter((name, source) for name, source, _ in latest)
    return tuple(
        replace(run.check, name=f"{name} ({event})") if events[name, source] > 1 else run.check
        for (name, source, event), run in latest.items()
        if run.failed
    )


def run_of_context(node: Json) -> CheckRun:
    """Return the run for a node of a commit's rollup, which is a commit status or a check run."""
    if "context" in node:
        run_id = f"{node['id']} {node['createdAt']}"
        check = FailedCheck(
            id=run_id, name=node["context"], url=node["targetUrl"] or "", report=node["description"] or ""
        )
        return CheckRun(check, node["state"] in _FAILED)
    app = (node["checkSuite"]["app"] or {}).get("slug", "")
    run = node["checkSuite"]["workflowRun"]
    name = f"{run['workflow']['name']} / {node['name']}" if run else node["name"]
    report = "\n".join(filter(None, (node["title"], node["summary"])))
    job = str(node["databaseId"]) if app == "github-actions" else ""
    check = FailedCheck(id=node["id"], name=name, url=node["detailsUrl"] or "", report=report, job=job)
    source, event = (run["workflow"]["id"], run["event"]) if run else (app, "")
    return CheckRun(check, node["conclusion"] in _FAILED, node["databaseId"] or 0, source, event)


def failed_workflow_runs(runs: list[Json]) -> Iterator[Json]:
    """Yield the last run of each workflow and event, if it failed. The `runs` are from the Actions API."""
    latest = {(run["workflow_id"], run["event"]): run for run in sorted(runs, key=lambda run: run["id"])}
    return (run for run in latest.values() if _has_failed(run))


def run_of_job(workflow_run: Json, job: Json) -> CheckRun:
    """Return the run for a job from the Actions API."""
    name = f"{workflow_run['name']} / {job['name']}"
    check = FailedCheck(id=job["node_id"], name=name, url=job["html_url"] or "", job=str(job["id"]))
    source, event = str(workflow_run["workflow_id"]), workflow_run["event"]
    return CheckRun(check, _has_failed(job), job["id"], source, event)


def _has_failed(node: Json) -> bool:
    return (node["conclusion"] or "").upper() in _FAILED
