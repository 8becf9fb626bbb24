"""`grid check` names what is wrong with a set-up, and no model is paid while it is."""

import sys

import pytest
from support.scenes import approved, debris
from support.site import OWN_FILE

from gridstation.steps.plans.first_program import first_program
from gridstation.steps.plans.setup_record import only_installs

PYTEST = f"{sys.executable} -m pytest -p no:cacheprovider"
RUNNER = ".venv/lib/site-packages/runner"
# Like a test runner that was written for an older Python.
OLD_RUNNER = f"mkdir -p {RUNNER} && echo 'import collections; collections.Callable' > {RUNNER}/main.py"
FAULTS = {
    "a program": ({"validation_plan": "no-such-runner -q"}, "It needs no-such-runner", "`setup`"),
    "a program under make": ({"validation_plan": "make test"}, "It needs absent-tool", "`setup`"),
    "an ignored file": ({"validation_plan": "sh needs.sh"}, "It needs secret.local", 'copy = ["secret.local"]'),
    "an ignored module": ({"validation_plan": "python3 -c 'import _version'"}, "_version.py", "copy = "),
    "a package": ({"validation_plan": "python3 -c 'import absent_package'"}, "imports absent_package", "`setup`"),
    "a variable": ({"validation_plan": "set -u; echo $DATABASE_URL"}, "DATABASE_URL", 'inherit = ["DATABASE_URL"]'),
    "time": ({"validation_plan": "sleep 30", "validation_timeout": "0.2s"}, "time limit", "`validation_timeout`"),
    "setup": ({"validation_plan": "true", "setup": "echo no index; exit 3"}, "setup failed with exit 3", "`setup`"),
    "no environment": ({"validation_plan": "true", "setup": "uv pip install six"}, "of its own", "uv venv"),
    "a crash": ({"validation_plan": f"python3 {RUNNER}/main.py", "setup": OLD_RUNNER}, "package runner", "`setup`"),
    "an old Node tool": ({"validation_plan": "node -e primordials"}, "too old for this Node", "`setup`"),
    "a plugin": ({"validation_plan": f"{PYTEST} --no-such-option"}, "does not know --no-such-option", "`setup`"),
    "a version": ({"validation_plan": f"{PYTEST} -o minversion=99"}, "requires pytest-99", "`setup`"),
}


def faulty(make_site, settings):
    files = {"Makefile": "test:\n\tabsent-tool\n", "needs.sh": "cat secret.local", ".gitignore": "*.local\n_version.py"}
    site = make_site(files=files, app=settings, station={"circuit": "screened"})
    (site.repo / "secret.local").touch()
    (site.repo / "_version.py").touch()
    site.env["DATABASE_URL"] = "sqlite://"
    return site


@pytest.mark.long
@pytest.mark.parametrize("fault", FAULTS)
def test_check_names_the_cause_and_the_setting_and_the_station_pays_no_call(make_site, fault):
    settings, cause, setting = FAULTS[fault]
    site = faulty(make_site, settings)
    [checked] = site.json("check", code=1)["substations"]
    assert not checked["passed"] and cause in checked["summary"] and setting in checked["remedy"]
    approved(site, *(f"app-{number}" for number in range(6)), plan=None, description="Add a file.")
    site.drain()
    [gate] = site.gates()
    assert gate["kind"] in ("plan", "workspace") and setting in gate["remedy"]
    assert site.calls() == [] and "same" in site.round("app-5")["reason"]


@pytest.mark.long
def test_the_night_goes_on_by_itself_when_the_settings_or_the_machine_are_mended(make_site):
    site = faulty(make_site, {"validation_plan": "sh needs.sh && late-tool"})
    site.configure(station={"circuit": "quick"})
    site.env["PATH"] += f":{site.root}/bin"
    approved(site, "app-1", "app-2", plan=None)
    site.drain()
    site.configure(app={"copy": ["secret.local"]})
    site.drain()
    assert "late-tool" in site.gates()[0]["reason"] and site.calls() == []
    (site.root / "bin").mkdir()
    (site.root / "bin/late-tool").symlink_to("/bin/true")
    site.drain()
    assert (site.landed() >= {"app-1.txt", "app-2.txt"}, len(site.calls()), debris(site)) == (True, 2, [])


@pytest.mark.long
def test_a_beads_own_plan_that_lacks_its_program_costs_no_call_until_a_person_says_that_the_bead_brings_it(make_site):
    site = make_site(app={"setup": "mkdir -p .venv/bin; [ ! -e tool ] || cp tool .venv/bin/new-tool"})
    site.role("build", OWN_FILE + "cp /bin/true tool")
    approved(site, "app-1", plan="new-tool --all")
    site.drain()
    assert ([gate["kind"] for gate in site.gates()], site.calls()) == (["plan"], [])
    site.grid("rework", "app-1", "--note", "This bead adds the tool.")
    site.drain()
    assert (site.state("app-1"), len(site.calls())) == ("landed", 1)


def test_init_doctor_approve_and_up_point_to_check_until_it_has_passed_for_the_present_settings(make_site):
    site = make_site(app={"validation_plan": "test -f README.md"})
    bead = site.bead(approve=False)

    def hints():
        said = [site.grid("doctor"), site.grid("approve", bead, "--dry-run"), site.drain()]
        return ["grid check" in one.out + one.err for one in said]

    assert hints() == [True] * 3
    (site.repo / "README.md").unlink()
    assert "passed" in site.grid("check").out
    assert hints() == [False] * 3
    site.configure(app={"setup": "true"})
    assert hints() == [True] * 3
    assert not list((site.root / "user").glob(".local/state/gridstation/*/check-*"))
    (site.repo / "grid.toml").unlink()
    assert "grid check" in site.grid("init").out


@pytest.mark.parametrize(
    ("plan", "program"),
    [
        ("pytest -q", "pytest"),
        ("set -eu\ncd web && CI=1 jest --ci && eslint .", "jest"),
        ("# Lint\nruff check", "ruff"),
        *(
            (plan, None)
            for plan in ("./new.sh", "test -f x", "tox || true", "ruff; true", "f() { :; }; f", ". env && x")
        ),
        *((plan, None) for plan in ("PATH=bin:$PATH tool", "! tool", "tool | cat", "if tool; then :; fi", "x=1", "")),
    ],
)
def test_a_plans_first_program_is_named_only_if_the_plan_must_fail_without_it(plan, program):
    assert first_program(plan) == program


@pytest.mark.parametrize(
    ("setup", "only"),
    [
        ("npm ci", True),
        ("uv venv --allow-existing && uv pip install --python .venv -e '.[tests]' -r requirements.txt", True),
        ("uv sync --frozen\npnpm install --frozen-lockfile", True),
        *((setup, False) for setup in ("uv venv && uv pip install .", "uv pip install './lib[x]'", "make generate")),
        *((setup, False) for setup in ("npm ci && npm run build", "uv sync --no-editable", "npm install $(cat list)")),
    ],
)
def test_only_a_setup_that_cannot_hold_a_copy_of_the_sources_may_be_skipped(setup, only):
    assert only_installs(setup) is only


@pytest.mark.long
def test_beads_with_plans_of_their_own_wait_too_while_the_substations_cannot_run(make_site):
    site = make_site(files={"t.py": "import absent_package\n"}, app={"validation_plan": "python3 t.py"})
    for number in range(5):
        approved(site, f"app-{number}", plan=f"python3 t.py {number}")
    site.drain()
    assert ([gate["kind"] for gate in site.gates()], site.calls(), site.state("app-4")) == (["plan"], [], "blocked")


@pytest.mark.long
@pytest.mark.parametrize(("title", "ends"), [("Add a file", ("plan", 1)), ("Write absent_package", ("cap", 2))])
def test_a_package_that_a_beads_own_plan_lacks_costs_no_rebuild_unless_the_bead_is_to_write_it(make_site, title, ends):
    site = make_site(files={"t.py": "import absent_package\n"}, station={"max_rounds": 2})
    approved(site, "app-1", plan="python3 t.py", title=title)
    site.drain()
    assert (site.gates()[0]["kind"], len(site.calls())) == ends


@pytest.mark.long
def test_a_runner_that_crashes_under_a_beads_own_plan_costs_no_rebuild(make_site):
    site = make_site(app={"setup": OLD_RUNNER})
    approved(site, "app-1", plan=f"python3 {RUNNER}/main.py")
    site.drain()
    assert ([gate["kind"] for gate in site.gates()], len(site.calls())) == (["plan"], 1)


RED_BASES = {
    "a test that prints a tool's complaint": {
        "test_it.py": "def test_it():\n    print('CMake 99.0 or higher is required')\n    assert False\n"
    },
    "a module of its own that is gone": {"app/__init__.py": "", "test_it.py": "import app.gone\n"},
    "a misspelt hook": {"conftest.py": "def pytest_configur(config): ...\n", "test_it.py": "def test_it(): ...\n"},
}


@pytest.mark.long
@pytest.mark.parametrize("fault", RED_BASES)
def test_a_fault_of_the_projects_own_is_not_put_down_to_the_set_up(make_site, fault):
    site = make_site(files=RED_BASES[fault], app={"validation_plan": f"{PYTEST} -q"})
    [checked] = site.json("check", code=1)["substations"]
    assert checked["remedy"].startswith("If it fails in your checkout too, mend"), checked["summary"]
