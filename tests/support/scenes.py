"""Scripts and checks for tests of what the station does in git."""

from shlex import quote

from support.site import OWN_FILE

DRAFTS = "echo one > committed.txt; git add -A; git commit -qm Draft; echo two >> README.md; echo three > loose.txt\n"


def approved(site, *ids, plan="true", **fields):
    site.load(*({"id": one, "metadata": {"validation_plan": plan} if plan else {}, **fields} for one in ids))
    site.grid("approve", "--", *ids)


def builders(site, scripts, plan="true"):
    """One approved bead for each script, which is its builder."""
    build_with(site, scripts)
    approved(site, *scripts, plan=plan)


def in_round(number, script):
    return f'if [ "$GRID_ROUND" = {number} ]; then\n{script}\nfi\n'


def colleague(site, script):
    """Script that commits what `script` changes to the remote's base, from a clone of its own."""
    return (
        f'(unset GIT_DIR; cd "$(mktemp -d {quote(str(site.root))}/clone-XXXXXX)"'
        f" && git clone -q -b {site.base} {quote(str(site.origin))} . && {script}"
        " && git add -A && git commit -qm Colleague && git push -q)\n"
    )


def hook(git_dir, name, script):
    (git_dir / "hooks").mkdir(exist_ok=True)
    (git_dir / "hooks" / name).write_text(f"#!/bin/sh\n{script}\n")
    (git_dir / "hooks" / name).chmod(0o755)


def landings(site, bead):
    """The commits on the base that carry the bead's trailer."""
    log = site.on_base("log", "--format=%H %(trailers:key=Refs,valueonly,separator=%x2C)", site.base)
    return [line[:40] for line in log.splitlines() if line[41:] == bead]


def shipped(site, bead):
    """The files that the bead's one landing changed."""
    [commit] = landings(site, bead)
    return set(site.on_base("diff-tree", "-r", "-z", "--name-only", "--no-commit-id", commit).split("\0")) - {""}


def saved(site):
    return site.refs("refs/grid/saved")


def debris(site):
    """Branches, refs, worktrees and locks of the station's making."""
    git_dir = site.repo / ".git"
    folders = [*git_dir.glob("worktrees/*"), *git_dir.glob("*.lock"), *git_dir.glob("refs/**/*.lock")]
    folders += (site.root / "user").glob(".local/state/gridstation/*/session-*/*/README.md")
    return site.refs("refs/heads/grid/") + site.refs("refs/grid/") + folders


def users_own(site):
    """The bytes of the user's files, index, hooks and config."""
    git_dir = site.repo / ".git"
    files = [path for path in site.repo.rglob("*") if ".git" not in path.relative_to(site.repo).parts]
    files += [
        git_dir / "index",
        git_dir / "config",
        git_dir / "HEAD",
        *git_dir.glob("hooks/*"),
        *git_dir.glob("info/*"),
    ]
    return {path: path.read_bytes() for path in (*files, site.root / "user/.gitconfig") if path.is_file()}


def stacked(site, blockers, plan="true"):
    """Approve a bead for each key, blocked by the beads in its value."""
    records = [
        {"id": bead, "dependencies": [{"issue_id": bead, "depends_on_id": one, "type": "blocks"} for one in lower]}
        for bead, lower in blockers.items()
    ]
    site.load(*(record | {"metadata": {"validation_plan": plan} if plan else {}} for record in records))
    site.grid("approve", *blockers)
    return list(blockers)


def chain(site, length, plan="true"):
    """Approve app-1 to app-N, each blocked by the one before."""
    return stacked(site, {f"app-{n}": [f"app-{n - 1}"] if n > 1 else [] for n in range(1, length + 1)}, plan)


def build_with(site, scripts):
    """Have those beads built by their scripts. Any other writes its own file."""
    cases = "".join(f"{quote(bead)})\n{script}\n;;\n" for bead, script in scripts.items())
    site.role("build", f'case "$GRID_BEAD_ID" in\n{cases}*) {OWN_FILE};;\nesac')


def merge_by_hand(site, bead, how="squash", cwd=None):
    """Merge the bead's branch as a person would, and push the base if there is a remote."""
    branch = f"grid/{bead}"
    commands = {
        "squash": [("merge", "-q", "--squash", branch), ("commit", "-qC", branch)],
        "rebase": [("-c", "user.name=Pat", "cherry-pick", branch)],
        "merge": [("merge", "-q", "--no-ff", "--no-edit", branch)],
        "fast-forward": [("merge", "-q", "--ff-only", branch)],
    }[how]
    if site.origin and not cwd:
        commands = [("pull", "-q", "--ff-only", "origin", site.base), *commands, ("push", "-q", "origin", site.base)]
    for command in commands:
        site.git(*command, cwd=cwd)


def files_of(site, commit, cwd=None):
    return set(site.git("ls-tree", "--name-only", commit, cwd=cwd).split()) - {"README.md", "grid.toml"}
