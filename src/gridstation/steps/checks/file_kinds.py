"""What a file is for, by the usual names of the common languages."""

import re

PROSE_SUFFIXES = (".md", ".rst", ".adoc")
_TEST = re.compile(
    r"(?:^|/)(?i:tests?|__tests__|__snapshots__|__mocks__|test[-_]?data|e2e|cypress|[\w.]+[-_.]tests?)/"
    r"|(?:^|/)(?:androidTest|\w+Tests)/|^t/|(?:^|/)spec/(?:fixtures|factories|support)/"
    r"|(?:^|/)(?:test[-_][^/]*|tests?\.\w+|conftest\.py|(?:spec|rails)_helper\.rb|Test[A-Z]\w*\.(?:java|kt))$"
    r"|[-_.](?:tests?|unittest|SUITE)\.\w+$|(?:\.(?:spec|cy)\.[cm]?[jt]sx?|_spec\.(?:rb|lua|cr|sh)|\.bats|\.feature)$"
    r"|(?:Tests?|Spec|[a-z0-9]IT)\.(?:java|kt|scala|groovy|cs|fs|swift|php|hs|m)$"
    r"|(?:^|/)(?:goldens?|__fixtures__)/|^(?:fixtures|snapshots|expected)/"
    r"|\.(?:snap|snapshot|golden|ambr|expected|approved\.\w+)$"
)
_RUNNER = re.compile(
    r"(?:^|/)(?:(?:GNU)?[Mm]akefile|[Jj]ustfile|Rakefile|Taskfile\.ya?ml|\.?pytest\.(?:ini|toml)|tox\.(?:ini|toml)"
    r"|noxfile\.py|sitecustomize\.py|\.coveragerc|\.rspec|\.mocharc[^/]*|\.nycrc[^/]*|\.npmrc|phpunit\.xml[^/]*"
    r"|(?:jest|vitest|karma|playwright|ava)\.(?:config|conf|setup)\.\w+|\.cargo/config(?:\.toml)?|nextest\.toml"
    r"|(?:run[-_]?)?(?:checks?|verify|validate|ci)(?:[-_]\w+)?\.(?:sh|bash)|run[-_]?tests?(?:\.\w+)?)$"
    r"|^(?:scripts?|bin|tools|ci)/(?:test|check|verify|ci)(?:\.\w+)?$"
)
_MANIFEST = re.compile(
    r"(?:^|/)(?:package\.json|deno\.jsonc?|composer\.json|pyproject\.toml|setup\.cfg|Cargo\.toml|CMakeLists\.txt"
    r"|meson\.build|pom\.xml|build\.gradle(?:\.kts)?|mix\.exs|vite\.config\.\w+|go\.mod|Gemfile|setup\.py"
    r"|requirements[^/]*\.txt)$"
)
_LOCK = re.compile(r"(?:\.lockb?|[-.]lock\.(?:json|ya?ml|toml)|(?:^|/)(?:go\.sum|npm-shrinkwrap\.json))$")
_SOURCE = re.compile(
    r"\.(?:py|[cm]?[jt]sx?|go|rs|rb|php|java|kts?|scala|groovy|cs|fs|swift|m|c|cc|cpp|cxx|h|hpp|hs|exs?|erl|lua|dart"
    r"|pl|t|sh|bash|bats|zig|cr|clj|ml|r|jl)$",
    re.IGNORECASE,
)


def is_test(path: str) -> bool:
    """Return whether the file is a test or belongs to one, as a fixture or a snapshot does."""
    is_page = is_prose(path) and path.count("/") < 2 and not re.search(r"golden|snap|expected", path)
    return bool(_TEST.search(path)) and not is_page


def is_runner(path: str) -> bool:
    """Return whether the file as a whole says how tests run."""
    return bool(_RUNNER.search(path))


def is_manifest(path: str) -> bool:
    """Return whether the file declares the project, so that only parts of it say how tests run."""
    return bool(_MANIFEST.search(path))


def is_lock(path: str) -> bool:
    return bool(_LOCK.search(path))


def is_prose(path: str) -> bool:
    return path.lower().endswith(PROSE_SUFFIXES)


def is_source(path: str) -> bool:
    """Return whether the file is in a programming language, as opposed to data or settings."""
    return bool(_SOURCE.search(path))
