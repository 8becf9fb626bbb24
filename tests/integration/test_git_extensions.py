"""Real Git LFS, git-crypt and SSH signing, with and without the sandbox."""

import subprocess

import pytest
from support.scenes import approved, debris, shipped, users_own

COMMIT = "git status; git add -A; git commit -qm Draft"


@pytest.fixture(params=["off", "required"])
def site(request, make_site, tool):
    tool("bwrap")
    return make_site(station={"sandbox": request.param}, sandbox={"writable": ["../calls", "../briefs"]})


def test_large_files_are_checked_out_committed_and_uploaded(site, tool):
    tool("git-lfs")
    site.git("remote", "set-url", "origin", site.origin.as_uri())
    site.git("lfs", "install")
    site.git("lfs", "track", "*.bin")
    site.commit({"old.bin": "old picture\n"}, push=True)
    before = users_own(site)
    site.role("build", f"set -e; grep picture old.bin; echo new picture > new.bin; {COMMIT}; echo loose > loose.bin")
    approved(site, "app-1", plan="grep picture old.bin && grep picture new.bin && git status")
    site.drain()
    assert (shipped(site, "app-1"), users_own(site), debris(site)) == ({"new.bin", "loose.bin"}, before, [])
    assert site.on_base("show", "main:new.bin").startswith("version https://git-lfs")
    site.git("clone", "-q", site.origin.as_uri(), "../fresh")
    assert [(site.root / "fresh" / name).read_text() for name in ("new.bin", "loose.bin")] == [
        "new picture\n",
        "loose\n",
    ]


def test_encrypted_files_are_clear_for_jobs_and_encrypted_on_the_base(site, tool):
    subprocess.run([tool("git-crypt"), "init"], cwd=site.repo, env=site.env, check=True, capture_output=True)
    site.commit({".gitattributes": "*.key filter=git-crypt diff=git-crypt\n", "old.key": "old secret\n"}, push=True)
    site.role("build", f"set -e; grep secret old.key; echo new secret > new.key; {COMMIT}")
    approved(site, "app-1", plan="grep secret old.key && grep secret new.key")
    site.drain()
    stored = subprocess.run(["git", "show", "main:new.key"], cwd=site.origin, env=site.env, capture_output=True).stdout
    assert shipped(site, "app-1") == {"new.key"} and stored.startswith(b"\0GITCRYPT")


def test_a_change_is_signed_with_the_users_ssh_key_which_no_job_needs(site, tool):
    key = site.root / "user/.ssh/signing"
    key.parent.mkdir()
    subprocess.run([tool("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    (site.root / "signers").write_text(f"tester@example.org {key.with_suffix('.pub').read_text()}")
    settings = {"gpg.format": "ssh", "user.signingKey": key, "gpg.ssh.allowedSignersFile": site.root / "signers"}
    for name, value in (settings | {"commit.gpgSign": "true"}).items():
        site.git("config", "--global", name, str(value))
    site.role("build", f"set -e; touch new; {COMMIT}")
    approved(site, "app-1")
    site.drain()
    assert site.on_base("log", "-1", "--format=%G?", "main") == "G"
