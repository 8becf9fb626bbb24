"""Finds the setup and plan of Cargo, Go, Gradle, Maven and CMake projects."""

import os
import posixpath
import re
import shlex

from gridstation.toolchains.project import Commands, ProjectFiles
from gridstation.toolchains.shell import chain

_CMAKE_TESTS = re.compile(r"\b(enable_testing|add_test|\w+_discover_tests)\s*\(|include\s*\(\s*CTest\b", re.I)
_CMAKE_OPTION = re.compile(r"^\s*(?i:option)\s*\(\s*((?:\w+_)?(?:UNIT_?)?TEST(?:S|ING)?)\s[^)]*\)", re.M)
_SPECIAL_TESTS = re.compile("CUDA|GPU|FUZZ|BENCH|PERF|INTEGRATION|SLOW|LONG|SYSTEM|DISABLE|SKIP|NO_|WITHOUT")


def cargo(project: ProjectFiles) -> Commands:
    return Commands("cargo test --workspace" if "workspace" in project.data("Cargo.toml") else "cargo test")


def go_workspace(project: ProjectFiles) -> Commands:
    """Return a plan that names each module of go.work, since `./...` does not reach into another module."""
    words = re.findall(r"[^\s()]+", without_comments(project, "go.work"))
    used = {posixpath.normpath(word.strip('"')) for word in words}
    modules = sorted(folder for folder in used if project.has(posixpath.normpath(f"{folder}/go.mod")))
    patterns = ["./..." if folder == "." else f"./{folder}/..." for folder in modules]
    return Commands(shlex.join(["go", "test", *patterns]) if patterns else "")


def gradle(project: ProjectFiles) -> Commands:
    return Commands(f"{_wrapper(project, 'gradlew') or 'gradle'} test")


def maven(project: ProjectFiles) -> Commands:
    return Commands(f"{_wrapper(project, 'mvnw') or 'mvn'} -q test")


def cmake(project: ProjectFiles) -> Commands:
    """Return a plan that configures, builds and tests. Setup cannot configure, since any change may add a source."""
    if not any(_CMAKE_TESTS.search(project.text(path)) for path in project.named("CMakeLists.txt")):
        return Commands()
    options = dict.fromkeys(_CMAKE_OPTION.findall(project.text("CMakeLists.txt")))
    switches = "".join(f" -D{name}=ON" for name in options if not _SPECIAL_TESTS.search(name))
    folder = "build/grid" if project.has_folder("build") else "build"
    plan = chain(
        f"cmake -S . -B {folder}{switches}",
        f"cmake --build {folder}",
        f"ctest --test-dir {folder} --output-on-failure --no-tests=error",
    )
    is_ignored = re.search(rf"(?m)^/?{folder}\*?/?$", project.text(".gitignore"))
    return Commands(plan, "" if is_ignored else f"mkdir -p {folder} && echo '*' > {folder}/.gitignore")


def without_comments(project: ProjectFiles, path: str) -> str:
    """Return the text of a Go or Gradle file, less its line comments."""
    return re.sub(r"(?m)(^|\s)//.*", "", project.text(path))


def _wrapper(project: ProjectFiles, name: str) -> str:
    """Return the command for a wrapper script. One that was committed on Windows is often not executable."""
    if not project.has(name):
        return ""
    return f"./{name}" if os.access(project.root / name, os.X_OK) else f"sh {name}"
