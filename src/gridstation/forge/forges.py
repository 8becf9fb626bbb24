"""The forges by name, and the one that a repository is on."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

from gridstation.base.errors import GridError
from gridstation.config import PullRequestConfig
from gridstation.forge.address import Address, from_name, from_url
from gridstation.forge.github import GitHub
from gridstation.forge.model import Forge
from gridstation.git.repository import Repository

FORGES: dict[str, Callable[[Address], Forge]] = {"github": GitHub}
_made: WeakKeyDictionary[Repository, Forge] = WeakKeyDictionary()


def forge_of(repository: Repository, config: PullRequestConfig) -> Forge:
    """Always the same one, for it remembers when a rate limit ends."""
    return _made.get(repository) or _made.setdefault(repository, _make(repository, config))


def _make(repository: Repository, config: PullRequestConfig) -> Forge:
    if not repository.remote:
        remedy = 'Add one with: git remote add origin URL\nOr set delivery = "branch" in grid.toml.'
        raise GridError(f"{repository.root} has no remote to open a pull request on.", remedy)
    # The URL is not shown, for it may hold a token.
    if not (address := from_name(config.repository) if config.repository else from_url(repository.remote_url)):
        named = "pr.repository" if config.repository else f"The URL of {repository.remote}"
        remedy = 'Set pr.repository = "OWNER/REPO" for this substation in grid.toml, or choose another delivery.'
        raise GridError(f"{named} names no repository on a forge.", remedy)
    return FORGES[config.forge](address)
