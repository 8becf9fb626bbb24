"""What projects in other languages are set up and tested with, and which row wins where several apply."""

import json

import pytest


def package(test=None, folder="", scripts=None, **fields):
    scripts = ({"test": test} if test else {}) | (scripts or {})
    return {f"{folder}package.json": json.dumps({"scripts": scripts, **fields})}


NPM = "npm install --no-package-lock"
JEST = package("jest")
MEMBERS = package("jest", "libs/a/") | package(None, "libs/b/") | package("jest --watch", "libs/a/fixture/")
BUILDS = {".github/workflows/ci.yml": "jobs:\n  a:\n    steps:\n    - run: npm run build\n    - run: npm test\n"}
CTEST = "cmake --build build && ctest --test-dir build --output-on-failure --no-tests=error"
CMAKE = 'option(APP_BUILD_TESTS "Build tests" OFF)\noption(APP_CUDA_TESTS "" OFF)\nenable_testing()'
WITH_CTEST = {"CMakeLists.txt": "include(CTest)", ".gitignore": "build\n"}

KINDS = {
    "npm": (JEST | {"package-lock.json": ""}, "npm ci", "npm test"),
    "npm without a lock": (JEST, NPM, "npm test"),
    "npm's placeholder": (package('echo "Error: no test specified" && exit 1'), "", ""),
    "a lock and no tests": (package() | {"package-lock.json": ""}, "npm ci", ""),
    "pnpm": (JEST | {"pnpm-lock.yaml": ""}, "pnpm install --frozen-lockfile", "pnpm test"),
    "named manager": (package("jest", packageManager="pnpm@9.0.0"), "pnpm install --no-lockfile", "pnpm test"),
    "yarn classic": (JEST | {"yarn.lock": "# v1"}, "yarn install --frozen-lockfile", "yarn test"),
    "yarn berry": (JEST | {"yarn.lock": "#\n__metadata:\n"}, "yarn install --immutable", "yarn test"),
    "bun": (JEST | {"bun.lock": ""}, "bun install --frozen-lockfile", "bun run test"),
    "bun's runner": (package() | {"bun.lockb": "", "a.test.ts": ""}, "bun install --frozen-lockfile", "bun test"),
    "npm workspaces": (package(workspaces=["libs/*"]) | MEMBERS, NPM, "npm test --workspaces --if-present"),
    "pnpm workspaces": (
        package() | MEMBERS | {"pnpm-workspace.yaml": "packages:\n  - 'libs/*'\n"},
        "pnpm install --no-lockfile",
        "pnpm --recursive test",
    ),
    "yarn workspaces": (
        package(workspaces={"packages": ["libs/*"]}) | MEMBERS | {"yarn.lock": ""},
        "yarn install --frozen-lockfile",
        "yarn --cwd libs/a run test",
    ),
    "another script that ends": (package("jest --watch", scripts={"test:ci": "jest"}), NPM, "npm run test:ci"),
    "only a script that watches": (package("jest --watchAll"), NPM, "npx --no-install jest"),
    "a script that rewrites": (
        package("mocha", scripts={"pretest": "npm run lint", "lint": "eslint --fix ."}),
        NPM,
        "npx --no-install mocha",
    ),
    "watches outside CI": (package("react-scripts test"), NPM, "CI=true npm test"),
    "built first": (package("jest", scripts={"build": "tsc"}) | BUILDS, NPM, "npm run build && npm test"),
    "tracked build": (package("jest", scripts={"build": "tsc"}) | BUILDS | {"dist/a.js": ""}, NPM, "npm test"),
    "go": ({"go.mod": ""}, "", "go test ./..."),
    "go workspace": (
        {"go.work": "use (\n .\n ./a\n // ./b\n)", "go.mod": "", "a/go.mod": "", "b/go.mod": ""},
        "",
        "go test ./... ./a/...",
    ),
    "cargo": ({"Cargo.toml": ""}, "", "cargo test"),
    "cargo workspace": ({"Cargo.toml": "[workspace]"}, "", "cargo test --workspace"),
    "maven": ({"pom.xml": ""}, "", "mvn -q test"),
    "maven wrapper": ({"pom.xml": "", "mvnw": "#!/bin/sh"}, "", "./mvnw -q test"),
    "gradle": ({"build.gradle.kts": ""}, "", "gradle test"),
    "gradle wrapper that is not executable": ({"gradlew": ""}, "", "sh gradlew test"),
    "mix": ({"mix.exs": ""}, "mix deps.get", "mix test"),
    "cmake": (
        {"CMakeLists.txt": CMAKE, ".gitignore": "/build/\n"},
        "",
        f"cmake -S . -B build -DAPP_BUILD_TESTS=ON && {CTEST}",
    ),
    "cmake, build not ignored": (
        {"CMakeLists.txt": "include(CTest)"},
        "mkdir -p build && echo '*' > build/.gitignore",
        f"cmake -S . -B build && {CTEST}",
    ),
    "cmake without tests": ({"CMakeLists.txt": "project(a)"}, "", ""),
    "cmake before a make of its own": (
        WITH_CTEST | {"Makefile": "test: demo\n\t./demo\n\techo see ctest\nsuite:\n\tctest"},
        "",
        f"cmake -S . -B build && {CTEST}",
    ),
    "make that calls ctest": (WITH_CTEST | {"Makefile": "test:\n\tcd build && ctest"}, "", "make test"),
    "make that needs cmake": (
        WITH_CTEST | {"Makefile": "CMAKE ?= /opt/bin/cmake\ntest: all\n\tbuild/suite\nall:\n\t@$(CMAKE) --build build"},
        "",
        "make test",
    ),
    "make, and cmake without tests": ({"CMakeLists.txt": "project(a)", "Makefile": "test:\n\t./t"}, "", "make test"),
    "make check": ({"GNUmakefile": "all check: a.c\n\t./a"}, "", "make check"),
    "a variable is no target": ({"Makefile": "test := 1\n.PHONY: test\n"}, "", ""),
    "make before the toolchain": (JEST | {"Makefile": "test:\n\tnpm test"}, NPM, "make test"),
    "make keeps a setup": (package() | {"package-lock.json": "", "Makefile": "test:\n\tnode t"}, "npm ci", "make test"),
    "make that formats": ({"go.mod": "", "Makefile": "test:\n\t$(MAKE) f\nf:\n\tgo fmt ./..."}, "", "go test ./..."),
    "Python scripts beside Go": ({"go.mod": "", "test_a.py": "", "requirements.txt": ""}, "", "go test ./..."),
    "Python settings beside Rust": ({"Cargo.toml": "", "pyproject.toml": "[tool.ruff]"}, "", "cargo test"),
    "installed files": ({"node_modules/a/test_a.py": "", "venv/lib/test_a.py": ""}, "", ""),
}


@pytest.mark.parametrize(("files", "setup", "plan"), KINDS.values(), ids=KINDS)
def test_each_kind_gets_its_setup_and_plan(found, files, setup, plan):
    commands = found(files)
    assert (commands.setup, commands.plan) == (setup, plan)
