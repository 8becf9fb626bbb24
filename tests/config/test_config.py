import codecs

import pytest

from gridstation.base.errors import GridError
from gridstation.config.reading import MAX_BYTES, parse_config, read_config

APP = '[substations.app]\nroot = "."\n'


def test_every_key_but_a_root_has_a_default():
    config = parse_config(APP)
    assert (config.station.max_sessions, config.station.max_rounds, config.station.sandbox) == (4, 3, "auto")
    assert (config.budget.bead_usd, config.budget.day_usd, config.budget.day_calls) == (10, 50, 500)
    assert (config.agents.timeout.seconds, config.agents.stall.seconds) == (7200, 900)
    assert config.substations["app"].validation_timeout.seconds == 600


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("[station]\nmax_session = 2", ["station.max_session is not a setting", '"max_sessions"']),
        ("[staton]", ["staton is not a setting", '"station"']),
        ("[station]\nmax_sessions = 0", ["station.max_sessions cannot be 0", "1 or more"]),
        ('[station]\nmax_sessions = "4"', ["station.max_sessions", "whole number"]),
        ("[station]\nmax_sessions = true", ["station.max_sessions", "whole number"]),
        ('[station]\nsandbox = "require"', ["station.sandbox", '"required"']),
        ('[station]\non_event = "notify"', ["station.on_event", "a list"]),
        ('[limits]\nmemory_mb = "8GB"', ["limits.memory_mb", "whole number"]),
        ("[limits]\nprocesses = -1", ["limits.processes", "0 or more"]),
        ("[budget]\nday_usd = -1", ["budget.day_usd", "0 or more"]),
        ("[budget]\nday_usd = nan", ["budget.day_usd", "0 or more"]),
        ("[agents]\ntimeout = 30", ["agents.timeout", '"10m"']),
        ('[agents]\nstall = "soon"', ["agents.stall", '"10m"']),
        ("[agents.environments.mine]\ncommand = [1]", ["an entry of agents.environments.mine.command"]),
        ('[agents.environments.mine.model]\nfronteer = "x"', ["agents.environments.mine.model.fronteer", '"frontier"']),
        ("[substations.app]", ["substations.app.root is missing"]),
        (APP + 'store = "embeded"', ["substations.app.store", '"embedded"']),
        (APP + 'base = "--force"', ["substations.app.base", "git accepts"]),
        (APP + 'copy = ["../.env"]', ["substations.app.copy", "inside the repository"]),
        ('[substations."../x"]\nroot = "."', ["unusable name"]),
        ("[station\n", ["not valid TOML", "line 1"]),
        ("[station]\nmax_sessions =\u00a03", ["line 2", r"max_sessions =\N{NO-BREAK SPACE}3"]),
        ("[station]\ncircuit = “quick”", ["line 2", "LEFT DOUBLE QUOTATION MARK"]),
        ('[station]\ncircuit = """quick', ["not valid TOML", "end of document"]),
    ],
)
def test_a_mistake_is_named_with_its_fix(text, told):
    with pytest.raises(GridError) as refusal:
        parse_config(text)
    assert [words for words in told if words not in str(refusal.value)] == []


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("cp1252"),
    ],
)
def test_a_file_reads_the_same_however_an_editor_saved_it(tmp_path, saved):
    (tmp_path / "grid.toml").write_bytes(saved(APP + 'setup = """\necho é\necho b"""\n'))
    assert parse_config(read_config(tmp_path / "grid.toml")).substations["app"].setup == "echo é\necho b"


def test_a_huge_file_is_refused_unread(tmp_path):
    (tmp_path / "grid.toml").write_bytes(b"#" * (MAX_BYTES + 1))
    with pytest.raises(GridError, match="larger than 1,000,000 bytes"):
        read_config(tmp_path / "grid.toml")
