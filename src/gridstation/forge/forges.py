"""Finds the forge that a repository is on."""

from collections.abc import Mapping
from dataclasses import replace
from weakref import WeakKeyDictionary

from gridstation.base.errors import GridError
from gridstation.config import PullRequestConfig
from gridstation.extension.forge import Forge, ForgeAddress, ForgeMaker
from gridstation.forge.address import GITHUB, from_name, from_url
from gridstation.git.repository import Repository

_forge_by_repository: WeakKeyDictionary[Repository, Forge] = WeakKeyDictionary()


def forge_of(repository: Repository, config: PullRequestConfig, forges: Mapping[str, ForgeMaker]) -> Forge:
    """Return the repository's forge. It is always the same object, which remembers when a rate limit ends."""
    if repository not in _forge_by_repository:
        _forge_by_repository.setdefault(repository, forges[config.forge](_address_of(repository, config)))
    return _forge_by_repository[repository]


def forge_serving(url: str, forges: Mapping[str, ForgeMaker]) -> str | None:
    """Return the name of the forge that a remote's URL points at, if any can tell."""
    address = from_url(url)
    return next((name for name in forges if address and forges[name].serves(address)), None)


def _address_of(repository: Repository, config: PullRequestConfig) -> ForgeAddress:
    if not repository.remote:
        remedy = 'Add one with: git remote add origin URL\nOr set delivery = "branch" in grid.toml.'
        raise GridError(f"{repository.root} has no remote to open a pull request on.", remedy)
    # No URL is shown, for it may hold a token.
    address = from_url(repository.remote_url)
    if config.repository:
        address = from_name(config.repository, address.server if address and config.forge != "github" else GITHUB)
    if address is None:
        named = "pr.repository" if config.repository else f"The URL of {repository.remote}"
        remedy = 'Set pr.repository = "HOST/OWNER/REPO" for this substation in grid.toml, or choose another delivery.'
        raise GridError(f"{named} names no repository on a forge.", remedy)
    if not repository.fork:
        return address
    fork = from_url(repository.url_of(repository.fork))
    if fork is None or (fork.owner, fork.name) == (address.owner, address.name):
        remedy = "In grid.toml, `remote` names the repository that pull requests go to, and pr.fork your copy of it."
        raise GridError(f"The URL of {repository.fork} names no fork of {address}.", remedy)
    return replace(address, fork=fork)
