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
    """`git_folder` is where its own repository is made. `end_job` takes that away."""
    if harness:
        # The agent program may be installed in an environment that the job does not get.
        command = [find_program(command[0], env.get("PATH")) or command[0], *command[1:]]
    env = variables(project, copy, env, own_environment=access != "read")
    siblings = [one for one in siblings_of(copy) if one.path.is_dir()]
    if access == "read":
        folders = [
            path for one in (copy, *siblings) for path in (one.repository.root, one.repository.git_dir, one.path)
        ]
        mounts = [Mount("read", path) for path in folders]
    else:
        mounts = private.lend(copy, git_folder, base)
        for number, sibling in enumerate(siblings):
            mounts += private.lend(sibling, git_folder / f"sibling-{number}", "HEAD")
    confinement = None
    if not project.sandbox.missing:
        programs = copy.folder.parent / PROGRAMS
        mounts += [Mount("read", path) for path in (programs, (own_programs(programs) / "uv").resolve().parent)]
        confinement = project.sandbox.confinement(mounts, copy.folder.parent, harness, env, network=network)
    inherit = project.sandbox.inherited(harness)
    return Job(command=tuple(command), workdir=copy.path, env=env, inherit=inherit, confinement=confinement, **more)


def end_job(copy: WorkingCopy, git_folder: Path) -> None:
    for one in (copy, *siblings_of(copy)):
        if one.path.is_dir():
            one.repair()
    remove_tree(git_folder)
    copy.drop_stale_locks()


def variables(
    project: Project, copy: WorkingCopy, given: Mapping[str, str], *, own_environment: bool
) -> dict[str, str]:
    """What the settings have `given` wins. A job that only reads does without the programs that a builder installed."""
    root, programs = project.repository.root, copy.folder.parent / PROGRAMS
    folders = (
        [given["PATH"]] if "PATH" in given else job_path(root, copy.path, programs, project.sandbox.also_inherited)
    )
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    found = {name: value.replace("{cache}", str(cache)) for name, value in TOOL_SETTINGS.items()}
    environment = copy.path / ENVIRONMENT
    has_environment = own_environment and (environment / "pyvenv.cfg").exists()
    if has_environment:
        found["VIRTUAL_ENV"] = str(environment)
    if imported := python_path(root, copy.path, os.pathsep.join(folders), has_environment=has_environment):
        found["PYTHONPATH"] = os.pathsep.join(imported)
    first = [str(environment / "bin")] if own_environment else []
    return {**found, **given, "PATH": os.pathsep.join([*first, str(own_programs(programs)), *folders])}
