"""What `init`, `check` and `doctor` say of a remote that is not the usual one."""

import re

from gridstation.base.errors import GridError
from gridstation.forge.address import from_url
from gridstation.git.repository import Repository

_HOLDS_A_PASSWORD = re.compile(r"https?://[^/@]*:[^/@]+@")


def likely_remote(repository: Repository) -> str | None:
    """Return the remote to use in place of a missing `origin`: the one that the base follows, or else the only one."""
    names = repository.remotes
    if "origin" in names:
        return None
    followed = repository.settings.get(f"branch.{repository.base}.remote")
    if followed in names:
        return followed
    return names[0] if len(names) == 1 else None


def fork_hint(repository: Repository) -> tuple[str, ...]:
    """Return how to use the usual set-up of a fork, if this is one. Nobody's upstream gets pull requests unasked."""
    if repository.remote != "origin" or "upstream" not in repository.remotes:
        return ()
    return ('Pull requests go to origin. To send them to upstream, set remote = "upstream" and pr.fork = "origin".',)


def remote_warning(repository: Repository) -> GridError | None:
    """Return a warning if changes will not go where the user probably expects. It contacts the remote."""
    remote = repository.remote
    if remote is None:
        other = None if repository.names_its_remote else likely_remote(repository)
        if not other:
            return None
        problem = f"There is no remote named origin, so beads start from your local {repository.base}, and land there."
        return GridError(problem, f'To use {other}, set remote = "{other}" in grid.toml. To stay local: remote = ""')
    if renamed := repository.renamed_default():
        return renamed
    if any(_HOLDS_A_PASSWORD.match(repository.url_of(name)) for name in (remote, repository.fork)):
        return GridError(
            "A remote's URL holds a password or a token, and agents can read the repository's settings.",
            "Keep it in a credential helper, and take it out with: git remote set-url REMOTE URL",
        )
    fetched = repository.git("remote", "get-url", remote)
    pushed = repository.git("remote", "get-url", "--push", remote)
    if (from_url(fetched) or fetched) == (from_url(pushed) or pushed):
        return None
    return GridError(
        f"{remote} pushes elsewhere than it fetches from. A bead lands only once {repository.base_label} holds it.",
        "Set `remote` in grid.toml to one that you can push to, or use branch delivery.",
    )
