"""What `init`, `check` and `doctor` say of a remote that is not the usual one."""

from gridstation.base.errors import GridError
from gridstation.forge.address import from_url
from gridstation.git.repository import Repository


def likely_remote(repository: Repository) -> str | None:
    """Where there is no `origin`: the remote that the base follows, or else the only one."""
    names = repository.remotes
    if "origin" in names:
        return None
    followed = repository.settings.get(f"branch.{repository.base}.remote")
    return followed if followed in names else names[0] if len(names) == 1 else None


def surprise(repository: Repository) -> GridError | None:
    """A warning, if changes will not go where the user probably expects. It asks the remote."""
    remote = repository.remote
    if remote is None:
        if repository.names_its_remote or not (other := likely_remote(repository)):
            return None
        problem = f"There is no remote named origin, so beads start from your local {repository.base}, and land there."
        return GridError(problem, f'To use {other}, set remote = "{other}" in grid.toml. To stay local: remote = ""')
    if renamed := repository.renamed_default():
        return renamed
    fetched, pushed = (repository.git("remote", "get-url", *option, remote) for option in ((), ("--push",)))
    if (from_url(fetched) or fetched) == (from_url(pushed) or pushed):
        return None
    return GridError(
        f"{remote} pushes elsewhere than it fetches from. A bead lands only once {repository.base_label} holds it.",
        "Set `remote` in grid.toml to one that you can push to, or use branch delivery.",
    )
