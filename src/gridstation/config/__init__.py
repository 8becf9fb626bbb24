"""grid.toml as values. `reading` makes them from its text."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from gridstation.base.errors import GridError
from gridstation.base.text import parse_duration

PROTECTED = (
    *("grid.toml", ".grid/prompts", ".grid/rubrics", ".github/workflows", ".github/actions", ".gitlab-ci.yml"),
    *(".gitea/workflows", ".forgejo/workflows", ".circleci", ".buildkite", ".ci", ".woodpecker*", ".drone.yml"),
    *(".travis.yml", "Jenkinsfile", "azure-pipelines.yml", "bitbucket-pipelines.yml"),
)
LABEL = re.compile(r"\w[\w.-]{0,63}", re.ASCII)
ADDRESS = re.compile(r"(?:[\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}", re.ASCII)
SHORTEST_EXPIRY_SECONDS = 3
FROM_VARIABLE = "env:"
"""What an entry of station.notify starts with when it names a variable that holds the address."""

Tier = Literal["frontier", "mid", "cheap"]
Count = Annotated[int, Meta(ge=1)]
Dollars = Annotated[float, Meta(ge=0)]
Word = Annotated[str, Meta(min_length=1)]


class Duration:
    """A length of time, written as a number with s, m or h."""

    def __init__(self, text: object) -> None:
        seconds = parse_duration(text) if isinstance(text, str) else None
        if not seconds:
            raise ValueError('Expected a duration such as "90s", "10m" or "2h"')
        self.seconds = seconds

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Duration) and other.seconds == self.seconds

    def __hash__(self) -> int:
        return hash(self.seconds)


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class StationConfig(Section, frozen=True):
    max_sessions: Count = 4
    max_in_review: Count = 10
    circuit: Word = "auto"
    max_rounds: Count = 3
    sandbox: Literal["auto", "required", "off"] = "auto"
    packs: tuple[Word, ...] = ()
    on_event: tuple[str, ...] = ()
    notify: tuple[Word, ...] = ()
    inherit: tuple[Word, ...] = ()
    keep_awake: bool = True

    @property
    def notify_variables(self) -> list[str]:
        """The variables that hold addresses for `notify`. No job gets them."""
        names = (entry.removeprefix(FROM_VARIABLE) for entry in self.notify if entry.startswith(FROM_VARIABLE))
        return [name for name in names if name.isidentifier()]


class BudgetConfig(Section, frozen=True):
    bead_usd: Dollars = 10
    day_usd: Dollars = 50
    day_calls: Annotated[int, Meta(ge=0)] = 500


class LimitsConfig(Section, frozen=True):
    memory_mb: Annotated[int, Meta(ge=0)] | None = None
    processes: Annotated[int, Meta(ge=0)] = 1000


class SandboxConfig(Section, frozen=True):
    plan_network: bool = True
    writable: tuple[Word, ...] = ()
    hidden: tuple[Word, ...] = ()


class TiersConfig(Section, frozen=True):
    frontier: Word | None = None
    mid: Word | None = None
    cheap: Word | None = None


class EnvironmentConfig(Section, frozen=True):
    harness: Word | None = None
    command: tuple[str, ...] = ()
    env: dict[str, str] = {}
    model: Word | TiersConfig | None = None
    role_asset: Word | None = None
    role_args: tuple[str, ...] | None = None
    memory_dir_args: tuple[str, ...] | None = None
    prompt_args: tuple[str, ...] | None = None
    prime_mode: Literal["hook", "prompt"] | None = None
    driven_args: tuple[str, ...] | None = None


class Price(Section, frozen=True):
    """Dollars for a million tokens."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None


class AgentsConfig(Section, frozen=True):
    environment: Word = "claude"
    timeout: Duration = Duration("2h")
    stall: Duration = Duration("15m")
    tiers: TiersConfig = TiersConfig()
    use: dict[str, Word] = {}
    environments: dict[str, EnvironmentConfig] = {}
    prices: dict[str, Price] = {}


class PullRequestConfig(Section, frozen=True):
    draft: bool = False
    labels: tuple[Word, ...] = ()
    auto_merge: Literal["off", "squash", "merge", "rebase"] = "off"
    poll: Duration = Duration("60s")
    repository: Word | None = None
    forge: Word = "github"
    fork: Word | None = None


class SubstationConfig(Section, frozen=True):
    root: Word
    prefix: Word | None = None
    store: Literal["embedded", "bd"] = "embedded"
    store_timeout: Duration = Duration("30s")
    store_poll: Duration = Duration("10s")
    base: Word | None = None
    remote: str | None = None
    delivery: Word = "branch"
    pr: PullRequestConfig = PullRequestConfig()
    circuit: Word | None = None
    validation_plan: str = ""
    validation_timeout: Duration = Duration("10m")
    untested_seconds: Annotated[int, Meta(ge=0)] = 120
    protected: tuple[Word, ...] = PROTECTED
    setup: str = ""
    setup_timeout: Duration = Duration("30m")
    copy: tuple[Word, ...] = ()
    siblings: tuple[Word, ...] = ()
    hooks: bool = False
    parallel_plans: Count | None = None
    env: dict[str, str] = {}
    stack: bool = False
    max_stack: Count = 6


class SearchConfig(Section, frozen=True):
    provider: Literal["local", "openai"] = "local"
    model: Word | None = None
    url: Word | None = None
    key_env: Word | None = None
    timeout: Duration = Duration("30s")


class ComputeConfig(Section, frozen=True):
    steps: dict[str, Word] = {}
    slots: Count | None = None
    allow: tuple[Word, ...] = ()
    timeout: Duration = Duration("10m")
    temporal: Word | None = None
    namespace: Word = "default"
    remote: Word | None = None
    expiry: Duration = Duration("60s")
    key_env: Word | None = None
    tls: bool | None = None
    tls_ca: Word | None = None
    tls_cert: Word | None = None
    tls_key: Word | None = None


class Config(Section, frozen=True):
    station: StationConfig = StationConfig()
    budget: BudgetConfig = BudgetConfig()
    limits: LimitsConfig = LimitsConfig()
    sandbox: SandboxConfig = SandboxConfig()
    agents: AgentsConfig = field(default_factory=AgentsConfig)
    substations: dict[str, SubstationConfig] = {}
    search: SearchConfig = SearchConfig()
    compute: ComputeConfig = ComputeConfig()


class ConfigError(GridError):
    """A setting that cannot work. Its remedy names no file, for the settings may come from a program."""

    def __init__(self, setting: str, problem: str, remedy: str) -> None:
        super().__init__(f"grid.toml: {setting} {problem}.", remedy)
        self.mistake = f"{setting} {problem}."
        """The problem without the file's name, for settings that do not come from grid.toml."""
