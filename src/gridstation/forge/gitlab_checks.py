"""Reads which checks have failed in a GitLab pipeline, and their logs."""

import re
from collections.abc import Iterator
from contextlib import suppress

from gridstation.extension.forge import FailedCheck
from gridstation.forge.client import ForgeRefusal, Json
from gridstation.forge.glab import Glab
from gridstation.forge.logs import readable_log

# A job that failed for one of these reasons says nothing about the change.
_NOT_THE_CHANGE = (
    *("api_failure", "runner_system_failure", "scheduler_failure", "stuck_or_timeout_failure", "runner_unsupported"),
    *("no_matching_runner", "ci_quota_exceeded", "data_integrity_failure"),
)
# With timestamps on, each line also names its stream, and a "+" there continues the line before.
_CONTINUATION = re.compile(rb"\n\d{4}-\d\d-\d\dT[\d:.]+Z [0-9a-f]{2}[OE]\+")
_LINE_START = re.compile(rb"^\d{4}-\d\d-\d\dT[\d:.]+Z [0-9a-f]{2}[OE] ", re.MULTILINE)
_SECTION = re.compile(rb"section_(?:start|end):\d+:[\w.-]+(?:\[[^\]\n]*\])?\r?")
_CLEANING_UP = re.compile(rb"section_start:\d+:(?:after_script|\w+_on_failure|cleanup_file_variables)")
_VERDICT = re.compile(rb"ERROR: Job failed.*")


def failed_checks(glab: Glab, pipeline: Json) -> tuple[FailedCheck, ...]:
    """Return the jobs and outside statuses that failed the pipeline. GitLab leaves out a run that was retried."""
    # A pipeline that waits at a manual job may have a failed one beside it.
    if pipeline["status"] not in ("failed", "manual"):
        return ()
    if errors := pipeline.get("yaml_errors"):
        return (FailedCheck(id=f"pipeline {pipeline['id']}", name="pipeline", url=pipeline["web_url"], report=errors),)
    jobs = _failed_jobs(glab, pipeline)
    # The statuses of a commit include its jobs, under the same ids.
    path = f"projects/{pipeline['project_id']}/repository/commits/{pipeline['sha']}/statuses"
    job_ids = {job["id"] for job in jobs}
    statuses = (status for status in glab.pages(path, pipeline_id=pipeline["id"]) if status["id"] not in job_ids)
    return (*_job_checks(glab, pipeline, jobs), *(_status_check(status) for status in statuses if _counts(status)))


def job_log(glab: Glab, job: str) -> str:
    """Return the log without its section marks, and without what the runner did after the script had failed."""
    log = _LINE_START.sub(b"", _CONTINUATION.sub(b"", glab.download(f"{job}/trace")))
    script, *after = _CLEANING_UP.split(log, maxsplit=1)
    verdict = _VERDICT.findall(b"".join(after))[-1:]
    return readable_log(_SECTION.sub(b"", b"".join([script, *verdict])))


def _failed_jobs(glab: Glab, pipeline: Json) -> list[Json]:
    """Return them with the failed bridges, which are the jobs that start another pipeline."""
    path = f"projects/{pipeline['project_id']}/pipelines/{pipeline['id']}"
    return [job for kind in ("jobs", "bridges") for job in glab.pages(f"{path}/{kind}", scope="failed")]


def _job_checks(glab: Glab, pipeline: Json, jobs: list[Json], prefix: str = "") -> Iterator[FailedCheck]:
    for job in filter(_counts, jobs):
        name, child = prefix + job["name"], job.get("downstream_pipeline")
        inner: list[Json] = []
        if child:
            with suppress(ForgeRefusal):  # It may belong to a project that the login cannot see.
                inner = _failed_jobs(glab, child)
        if child and inner:
            yield from _job_checks(glab, child, inner, f"{name} / ")
            continue
        path = "" if "downstream_pipeline" in job else f"projects/{pipeline['project_id']}/jobs/{job['id']}"
        report = (job.get("failure_reason") or "").replace("_", " ")
        yield FailedCheck(id=f"job {job['id']}", name=name, url=(child or job)["web_url"], report=report, job=path)


def _status_check(status: Json) -> FailedCheck:
    url, report = status["target_url"] or "", status["description"] or ""
    return FailedCheck(id=f"job {status['id']}", name=status["name"], url=url, report=report)


def _counts(job: Json) -> bool:
    return job["status"] == "failed" and not job["allow_failure"] and job.get("failure_reason") not in _NOT_THE_CHANGE
