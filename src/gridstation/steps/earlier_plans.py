"""Keeps the approvals of release 0.1 valid. Each was a hash of the bead and of its substation's plan at that time."""

from contextlib import suppress

from gridstation.base.errors import GridError
from gridstation.base.home import Home
from gridstation.config.reading import parse_config, read_config
from gridstation.steps.orders import PLAN_TERM

DETECTED_WITHOUT_SETTINGS = (
    *("make test", "pytest -q", "uv run pytest -q", "poetry run pytest -q", "cargo test", "go test ./..."),
    *("pnpm test", "yarn test", "npm test", "./gradlew test", "mvn -q test", "mix test"),
)


def earlier_defaults(home: Home, substation: str, present_plan: str) -> list[dict[str, str]]:
    """Return the default terms that an approval of release 0.1 may have been hashed with."""
    plans = [present_plan, *DETECTED_WITHOUT_SETTINGS]
    for path in (home.first_config, home.last_config):
        with suppress(GridError, KeyError):
            plans.append(parse_config(read_config(path)).substations[substation].validation_plan)
    return [{PLAN_TERM: plan} for plan in dict.fromkeys(plans)]
