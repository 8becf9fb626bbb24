"""The real pre-commit, lefthook and husky refuse a change, format it and judge its message."""

import json
import os
import subprocess

import pytest
from support.scenes import builders, in_round, users_own
from support.site import result
from uv import find_uv_bin

PRE_COMMIT = """repos:
- repo: local
  hooks:
  - {id: format, name: format, entry: "perl -pi -e s/done/DONE/", language: system, files: 'txt$'}
  - {id: no-draft, name: no-draft, entry: draft, language: pygrep, files: 'txt$'}
  - {id: subject, name: subject, entry: "grep -q ^feat", language: system, stages: [commit-msg]}
"""
LEFTHOOK = """pre-commit:
  commands:
    format: {glob: '*.txt', run: 'perl -pi -e s/done/DONE/ {staged_files}', stage_fixed: true}
    no-draft: {glob: '*.txt', run: '! grep draft {staged_files}'}
commit-msg:
  commands:
    subject: {run: 'grep -q ^feat {1}'}
"""
HUSKY = {
    ".gitignore": "node_modules\n",
    "package.json": json.dumps({"scripts": {"prepare": "husky"}, "devDependencies": {"husky": "9.1.7"}}),
    ".husky/pre-commit": "[ ! -e new.txt ] || { ! grep draft new.txt && perl -pi -e s/done/DONE/ new.txt; }\n",
    ".husky/commit-msg": 'grep -q ^feat "$1"\n',
}
UVX = f"{find_uv_bin()} tool run --quiet"
MANAGERS = {
    "pre-commit": (
        {".pre-commit-config.yaml": PRE_COMMIT},
        f"{UVX} pre-commit install -t pre-commit -t commit-msg",
        "",
    ),
    "lefthook": ({"lefthook.yml": LEFTHOOK}, f"{UVX} lefthook install", ""),
    "husky": (HUSKY, "npm install --no-package-lock", "npm install --no-package-lock"),
}


@pytest.mark.parametrize("manager", MANAGERS)
def test_it_judges_the_change_and_leaves_the_users_hooks_and_settings_alone(make_site, manager):
    files, install, setup = MANAGERS[manager]
    site = make_site(files=files, app={"hooks": True, "setup": setup})
    site.env |= {name: os.environ[name] for name in ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS") if name in os.environ}
    subprocess.run(install, shell=True, cwd=site.repo, env=site.env, check=True, capture_output=True)
    before = users_own(site)
    rounds = ["echo draft > new.txt", "echo done > new.txt", result({"subject": "feat: add it"})]
    builders(site, {"app-1": "".join(in_round(number, script) for number, script in enumerate(rounds, start=1))})
    site.drain()
    assert (site.on_base("log", "-1", "--format=%s", "main"), site.on_base("show", "main:new.txt")) == (
        "feat: add it",
        "DONE",
    )
    assert (len(site.calls()), users_own(site)) == (3, before)
