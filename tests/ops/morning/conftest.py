import pytest
from support.github_server import PULL_REQUESTS, github


@pytest.fixture
def site(make_site):
    """A site whose changes wait on their branches, and stack."""
    return make_site(app={"delivery": "branch", "stack": True})


@pytest.fixture
def hub(make_site):
    """A scripted GitHub. Its `site` delivers by pull request, and stacks."""
    site = make_site("with-github", **PULL_REQUESTS)
    site.configure(app={"stack": True})
    with github(site) as scripted:
        scripted.site = site
        yield scripted
