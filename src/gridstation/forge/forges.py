"""Finds the forge that a repository is on."""

from collections.abc import Mapping
from weakref import WeakKeyDictionary

from gridstation.base.errors import GridError
from gridstation.config import PullRequestConfig
from gridstation.extension.forge import Forge, ForgeAddress, ForgeMaker
from gridstation.forge.address import from_name, from_url
from gridstation.git.repository import Repository

_forge_by_repository: WeakKeyDictionary[Repository, Forge] = WeakKeyDictionary()


def forge_of(repository: Repository, config: PullRequestConfig, forges: Mapping[str, ForgeMaker]) -> Forge:
    """Return the repository's forge. It is always the same object, which remembers when a rate limit ends."""
    if repository not in _forge_by_repository:
        _forge_by_repository.setdefault(repository, forges[config.forge](_address_of(repository, config)))
    return _forge_by_repository[repository]


def _address_of(repository: Repository, config: PullRequestConfig) -> ForgeAddress:
    if not repository.remote:
        remedy = 'Add one with: git remote add origin URL\nOr set delivery = "branch" in grid.toml.'
        raise GridError(f"{repository.root} has no remote to open a pull request on.", remedy)
    # The URL is not shown, for it may hold a token.
    address = from_name(config.repository) if config.repository else from_url(repository.remote_url)
    if address is None:
        named = "pr.repository" if config.repository else f"The URL of {repository.remote}"
        remedy = 'Set pr.repository = "OWNER/REPO" for this substation in grid.toml, or choose another delivery.'
        raise GridError(f"{named} names no repository on a forge.", remedy)
    return address
