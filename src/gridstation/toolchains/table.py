"""The table of toolchains. To support another, add a row."""

from collections.abc import Callable, Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from gridstation.toolchains import compiled, make, node, paths
from gridstation.toolchains.project import Commands, ProjectFiles
from gridstation.toolchains.python import commands as python


class Toolchain(Struct, frozen=True):
    """How to recognise one kind of project, and how to find its commands and its path dependencies."""

    markers: tuple[str, ...]
    """It applies if a tracked file matches one of these patterns."""
    commands: Commands | Callable[[ProjectFiles], Commands]
    paths: Mapping[str, Callable[[ProjectFiles, str], Iterable[str]]] = {}
    """For each pattern of a file's name, the function that lists the path dependencies in such a file."""
    yields_to_make: bool = True
    """Whether a Makefile's `test` target replaces its plan."""
    make_must_call: tuple[str, ...] = ()
    """If there are any, that target replaces the plan only if it calls one of these programs."""


PYTHON_PATHS = {
    "pyproject.toml": paths.in_toml,
    **dict.fromkeys(("*requirements*.txt", "*requirements*.in", "tox.ini"), paths.in_requirements),
}
GRADLE_SETTINGS = ("settings.gradle", "settings.gradle.kts")

TOOLCHAINS = (
    Toolchain(("pyproject.toml", "setup.py", "setup.cfg"), python.find, PYTHON_PATHS, yields_to_make=False),
    Toolchain(("Cargo.toml",), compiled.cargo, {"Cargo.toml": paths.in_toml}),
    Toolchain(("go.work",), compiled.go_workspace, {"go.work": paths.in_go}),
    Toolchain(("go.mod",), Commands("go test ./..."), {"go.mod": paths.in_go}),
    Toolchain(("package.json",), node.find, {"package.json": paths.in_package}),
    Toolchain(
        ("gradlew", "build.gradle", "build.gradle.kts", *GRADLE_SETTINGS),
        compiled.gradle,
        dict.fromkeys(GRADLE_SETTINGS, paths.in_gradle),
    ),
    Toolchain(("pom.xml",), compiled.maven),
    Toolchain(("mix.exs",), Commands("mix test", "mix deps.get"), {"mix.exs": paths.in_mix}),
    # A Makefile that calls neither is a second build system, which may know nothing of the suite.
    Toolchain(("CMakeLists.txt",), compiled.cmake, make_must_call=("cmake", "ctest")),
    # Late, for projects in other languages often keep a few Python scripts.
    Toolchain(("*.py", "pytest.ini"), python.find, yields_to_make=False),
    Toolchain(make.FILES, make.find),
)


def commands_of(project: ProjectFiles) -> Commands:
    """Return the commands of the first toolchain that finds a plan.

    An earlier toolchain may find only a setup. That setup is used if no toolchain finds a plan, or if the plan is
    make's, which may call anything.
    """
    setup = ""
    for toolchain in TOOLCHAINS:
        if not project.matching(*toolchain.markers):
            continue
        found = toolchain.commands(project) if callable(toolchain.commands) else toolchain.commands
        if found.plan and _yields_to_make(toolchain, project):
            found = replace(found, plan="make test")
        if found.plan.startswith("make "):
            return replace(found, setup=found.setup or setup)
        if found.plan:
            return found
        setup = setup or found.setup
    return Commands(setup=setup)


def _yields_to_make(toolchain: Toolchain, project: ProjectFiles) -> bool:
    if not (toolchain.yields_to_make and make.is_safe_target(project, "test")):
        return False
    return not toolchain.make_must_call or make.calls(project, "test", toolchain.make_must_call)
