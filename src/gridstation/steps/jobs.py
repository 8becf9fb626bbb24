"""Makes a job for this machine: its variables, its own git repository and its sandbox."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from gridstation.agents.harness import Harness
from gridstation.agents.job_path import ENVIRONMENT, PROGRAMS, job_path, own_programs, python_path
from gridstation.git import private
from gridstation.git.siblings import siblings_of
from gridstation.git.working_copy import WorkingCopy, remove_tree
from gridstation.runtime.jobs import Job, Mount
from gridstation.runtime.programs import find_program
from gridstation.steps.project import Project

Access = Literal["read", "scratch", "write"]
"""What a job may do to its working copy. A `scratch` job may write, but nothing that it writes ships."""

TOOL_SETTINGS = {
    "PIP_REQUIRE_VIRTUALENV": "true",
    "POETRY_VIRTUALENVS_IN_PROJECT": "true",
    "PDM_LOG_DIR": "{cache}/gridstation/pdm-logs",
    "UV_TOOL_DIR": "{cache}/gridstation/uv-tools",
    # The certificates that git and pip trust, which may include a company's proxy.
    "UV_SYSTEM_CERTS": "true",
    # With uv's hard links, an edit to an installed package would reach every other environment through its cache.
    "UV_LINK_MODE": "clone" if os.uname().sysname == "Darwin" else "copy",
}


def local_job(
    project: Project,
    copy: WorkingCopy,
    command: Sequence[str],
    access: Access,
    *,
    base: str,
    git_folder: Path,
    harness: Harness | None = None,
    env: Mapping[str, str],
    network: bool = True,
    **more: Any,
) -> Job:
    """Return a job that runs in the working copy, inside the sandbox if there is one.

    A job that may write gets a git repository of its own in `git_folder`, which `end_job` removes.
    """
    if harness:
        # The agent program may be installed in an environment that the job does not get.
        command = [find_program(command[0], env.get("PATH")) or command[0], *command[1:]]
    env = job_variables(project, copy, env, own_environment=access != "read")
    siblings = [sibling for sibling in siblings_of(copy) if sibling.path.is_dir()]
    if access == "read":
        mounts = [
            Mount("read", path)
            for checkout in (copy, *siblings)
            for path in (checkout.repository.root, checkout.repository.git_dir, checkout.path)
        ]
    else:
        mounts = private.make_job_repository(copy, git_folder, base)
        for number, sibling in enumerate(siblings):
            mounts += private.make_job_repository(sibling, git_folder / f"sibling-{number}", "HEAD")
    confinement = None
    if not project.sandbox.missing:
        programs = copy.folder.parent / PROGRAMS
        mounts += [Mount("read", path) for path in (programs, (own_programs(programs) / "uv").resolve().parent)]
        confinement = project.sandbox.confinement(mounts, copy.folder.parent, harness, env, network=network)
    inherit = project.sandbox.inherited(harness)
    return Job(command=tuple(command), workdir=copy.path, env=env, inherit=inherit, confinement=confinement, **more)


def end_job(copy: WorkingCopy, git_folder: Path) -> None:
    """Point the working copy and its siblings back at their real repositories, and remove the job's own."""
    for checkout in (copy, *siblings_of(copy)):
        if checkout.path.is_dir():
            checkout.repair()
    remove_tree(git_folder)
    copy.drop_stale_locks()


def job_variables(
    project: Project, copy: WorkingCopy, given: Mapping[str, str], *, own_environment: bool
) -> dict[str, str]:
    """Return a job's environment variables. Those that the settings have `given` win.

    Without `own_environment`, as for a job that only reads, the programs that a builder installed are left off PATH.
    """
    root = project.repository.root
    programs = copy.folder.parent / PROGRAMS
    if "PATH" in given:
        folders = [given["PATH"]]
    else:
        folders = job_path(root, copy.path, programs, project.sandbox.also_inherited)
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    defaults = {name: value.replace("{cache}", str(cache)) for name, value in TOOL_SETTINGS.items()}
    environment = copy.path / ENVIRONMENT
    has_environment = own_environment and (environment / "pyvenv.cfg").exists()
    if has_environment:
        defaults["VIRTUAL_ENV"] = str(environment)
    if imported := python_path(root, copy.path, os.pathsep.join(folders), has_environment=has_environment):
        defaults["PYTHONPATH"] = os.pathsep.join(imported)
    first = [str(environment / "bin")] if own_environment else []
    return {**defaults, **given, "PATH": os.pathsep.join([*first, str(own_programs(programs)), *folders])}
