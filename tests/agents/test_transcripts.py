"""What the real programs printed against a scripted model, trimmed, and what the station makes of it."""

import json
import os
import time
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridstation.agents.codex import reset_time
from gridstation.agents.harness import Call, Conversation, ExitOutput, merged_json, messages
from gridstation.agents.results import result_of, result_schema
from gridstation.base.errors import GridError
from gridstation.base.home import home_at
from gridstation.compose import compose
from gridstation.config import Config, Price
from gridstation.engine.outcomes import Again, Failed, Usage, Wait
from gridstation.ops.rounds import readable_output
from gridstation.runtime.jobs import Exit
from gridstation.steps.routes import Verdict

GRID = compose(home_at(Path("/home")), Config())
BUILT_IN = GRID.agents.harnesses
TRANSCRIPTS = Path(__file__).with_name("transcripts")
PRICES = {"asked": Price(input=10, output=100, cache_read=1)}


def listen(program, output, *, home="/nowhere", resume=None, at=0):
    call = Call(program, "asked", "/files", at, resume=resume)
    transcript = BUILT_IN[program].transcript(call, PRICES, {"HOME": str(home)})
    for message in output:
        transcript.read_message(message)
    return transcript


def printed(name):
    return list(messages((TRANSCRIPTS / f"{name}.jsonl").read_bytes()))


def replay(name, **options):
    return listen(name.partition("-")[0], printed(name), **options)


def exited(code, last_line=""):
    return ExitOutput(Exit("exited", code), last_line=last_line)


@pytest.mark.parametrize(
    ("name", "code", "told", "needs_person"),
    [
        ("claude-401", 1, "is not logged in", True),
        ("claude-nokey", 1, "is not logged in", True),
        ("claude-400-credit", 1, "has no credit", True),
        ("claude-429", 1, "is rate-limited", False),
        ("claude-429-usage-limit-oauth", 1, "is rate-limited", False),
        ("claude-500", 1, "cannot reach its model", False),
        ("claude-529", 1, "cannot reach its model", False),
        ("claude-server-down", 1, "cannot reach its model", False),
        ("claude-400-spend-limit", 1, "has reached its spend limit", True),
        ("claude-timeout", 1, "cannot reach its model", False),
        ("claude-529-in-stream", 1, "cannot reach its model", False),
        ("codex-429-spend-cap", 1, "has reached its spend limit", True),
        ("opencode-400-spend-limit", 1, "has reached its spend limit", True),
        ("gemini-429-limit-0", 173, "has no quota for its model", True),
        ("codex-401", 1, "is not logged in", True),
        ("codex-429-quota", 1, "has no credit", True),
        ("codex-429", 1, "is rate-limited", False),
        ("codex-429-usage-limit", 1, "is rate-limited", False),
        ("codex-500", 1, "cannot reach its model", False),
        ("codex-529", 1, "cannot reach its model", False),
        ("opencode-401", 1, "is not logged in", True),
        ("opencode-429", 1, "is rate-limited", False),
        ("opencode-500", 1, "cannot reach its model", False),
        ("gemini-401", 145, "is not logged in", True),
        ("gemini-429", 173, "is rate-limited", False),
        ("gemini-429-usage-limit", 173, "is rate-limited", False),
        ("gemini-500", 244, "cannot reach its model", False),
        ("gemini-529", 17, "cannot reach its model", False),
    ],
)
def test_trouble_with_the_infrastructure_is_a_wait_with_a_conversation_to_go_on_with(name, code, told, needs_person):
    report = replay(name).report(exited(code))

    assert isinstance(report.trouble, Wait) and told in report.trouble.summary
    assert report.trouble.needs_person is needs_person and report.trouble.remedy
    assert len(report.conversation.id) > 20


@pytest.mark.parametrize(
    ("name", "code", "kind"),
    [
        ("claude-schema-invalid", 1, "no-verdict"),
        ("claude-404-fullid", 1, "failed"),
        ("claude-max-turns", 1, "failed"),
        ("claude-sigint", 0, "failed"),
        ("claude-sigterm", 143, "failed"),
        ("codex-sigterm", 1, "failed"),
        ("opencode-sigterm", 143, "failed"),
        ("gemini-sigterm", 143, "failed"),
    ],
)
def test_a_call_that_gives_no_result_fails_its_attempt_whatever_its_exit_code(name, code, kind):
    trouble = replay(name).report(exited(code)).trouble

    assert isinstance(trouble, Failed) and trouble.kind == kind


@pytest.mark.parametrize(
    ("name", "told"),
    [
        ("opencode-refused-tool", "stopped before its work was done (tool-calls): The user rejected permission"),
        ("gemini-loop", "Loop detected"),
        ("gemini-safety", "blocked due to safety settings"),
    ],
)
def test_half_a_call_is_no_success_though_its_program_exits_0(name, told):
    trouble = replay(name).report(exited(0)).trouble

    assert isinstance(trouble, Failed) and told in trouble.summary


def test_a_quota_of_nothing_is_not_tried_again_at_the_time_that_it_names():
    trouble = replay("gemini-429-limit-0").report(exited(173)).trouble

    assert (trouble.until, trouble.backoff) == (None, 300)


@pytest.mark.parametrize(
    ("said", "kind"),
    [
        ("request timed out", Wait),
        ("Error while reading the server response: error decoding response body, request id: req_1", Wait),
        ("Your workspace is out of credits. Add credits to continue.", Wait),
        ("To use Codex with your ChatGPT plan, upgrade to Plus: https://chatgpt.com/explore/plus.", Wait),
        ("Codex ran out of room in the model's context window.", Failed),
    ],
)
def test_codexs_other_errors_are_told_apart_by_their_words(said, kind):
    output = [{"type": "turn.failed", "error": {"message": said}}]

    assert isinstance(listen("codex", output).report(exited(1)).trouble, kind)


def test_opencodes_settings_are_added_to_the_users_own_in_their_variable():
    [(name, ours)] = BUILT_IN["opencode"].launch(Call("opencode", "asked", "/files", 0)).json_env.items()
    theirs = {"provider": {"local": {}}, "agent": {"build": {"permission": {"webfetch": "deny"}}}}

    both = json.loads(merged_json(name, json.dumps(theirs), ours))

    assert both["provider"] == {"local": {}}
    assert both["agent"]["build"]["permission"].items() >= {"webfetch": "deny", "task": "deny"}.items()
    with pytest.raises(GridError, match="OPENCODE_CONFIG_CONTENT holds no JSON object"):
        merged_json(name, "// a comment", ours)


@pytest.mark.parametrize("program", BUILT_IN)
def test_a_call_that_the_station_ended_is_told_apart_by_why(program):
    endings = {
        why: replay(f"{program}-sigterm").report(ExitOutput(Exit(why))).trouble for why in ("stopped", "stalled")
    }

    assert isinstance(endings["stopped"], Again) and endings["stalled"].kind == "stalled"


@pytest.mark.parametrize("program", BUILT_IN)
def test_a_program_that_refuses_its_arguments_is_quoted(program):
    trouble = listen(program, []).report(exited(2, "error: unknown option")).trouble

    assert trouble == Failed(f"The agent {program} ended with exit 2 and no result: error: unknown option.")


@pytest.mark.parametrize(
    ("program", "usage"),
    [
        ("claude", Usage(("claude-sonnet-5-6",), pytest.approx(0.00756), False, 3600, 150)),
        ("codex", Usage((), pytest.approx(0.0396), True, 3000, 150)),
        ("opencode", Usage((), pytest.approx(0.01143), False, 3600, 150)),
        ("gemini", Usage(("gemini-2.5-pro",), pytest.approx(0.0132), True, 1000, 50)),
    ],
)
def test_a_good_end_leaves_the_work_to_be_judged_with_its_summary_and_usage(program, usage):
    transcript = replay(f"{program}-success")

    report = transcript.report(exited(0))

    assert (report.trouble, result_of(report, None), transcript.usage(None)) == (None, {"summary": "Done."}, usage)


@pytest.mark.parametrize(
    ("name", "result"),
    [
        ("claude-schema", {"grade": "A"}),
        ("codex-schema", {"grade": "A"}),
        ("claude-schema-ignored", None),
        ("codex-schema-invalid", None),
    ],
)
def test_exit_0_does_not_make_a_result(name, result):
    assert result_of(replay(name).report(exited(0)), result_schema(Verdict)) == result


@pytest.mark.parametrize(
    ("name", "models"),
    [
        ("claude-model-swapped", ("claude-haiku-4-5",)),
        ("claude-alias-stepdown", ("claude-sonnet-5-5",)),
        ("codex-model-swapped", ("gpt-5.6-luna",)),
        ("claude-429", ()),
        ("gemini-429", ()),
    ],
)
def test_only_a_model_that_answered_is_recorded(name, models):
    assert replay(name).usage(None).models == models


def test_claude_stopping_at_the_budget_is_nobodys_fault():
    transcript = replay("claude-max-budget")

    assert isinstance(transcript.report(exited(1)).trouble, Again) and transcript.usage(None).cost_usd == 0.00504


def test_a_continued_conversation_costs_only_what_was_added():
    assert replay("claude-resume", resume=Conversation("c", 0.00252)).usage(None).cost_usd == pytest.approx(0.00252)


def test_a_stopped_call_has_an_estimate_or_an_unknown_cost_but_never_zero():
    costs = {program: replay(f"{program}-sigterm").usage(None).cost_usd for program in BUILT_IN}

    assert costs == {"claude": pytest.approx(0.00203), "codex": None, "opencode": None, "gemini": None}


@pytest.mark.parametrize("program", BUILT_IN)
def test_a_call_that_was_refused_from_the_start_cost_nothing(program):
    assert replay(f"{program}-429").usage(None).cost_usd == 0


def test_codex_refused_half_way_without_a_journal_has_an_unknown_cost():
    assert listen("codex", printed("codex-sigterm") + printed("codex-429")).usage(None).cost_usd is None


def test_a_limit_lifts_when_the_program_says():
    def until(name):
        return replay(name).report(exited(1)).trouble.until

    assert until("claude-429-usage-limit-oauth") == 1700000000
    assert (
        until("codex-429-usage-limit")
        == datetime.now().replace(hour=12, minute=43, second=0, microsecond=0).timestamp()
    )
    assert until("gemini-429-usage-limit") == pytest.approx(time.time() + 7200, abs=60)
    assert until("claude-429") is until("codex-429") is until("opencode-429") is None
    assert reset_time("Try again at Jan 2nd, 2027 9:05 AM.") == datetime(2027, 1, 2, 9, 6).timestamp()
    assert reset_time("Try again at 99:99 PM.") is None


def test_opencode_sleeping_through_a_limit_is_no_stall():
    logged = 'level=ERROR message="stream error" providerID=anthropic error.error="AI_APICallError: Slow down"'

    trouble = replay("opencode-sigterm").report(ExitOutput(Exit("stalled"), last_line=logged)).trouble

    assert isinstance(trouble, Wait) and trouble.summary.endswith("is rate-limited: AI_APICallError: Slow down.")


def test_gemini_without_a_key_prints_no_event_and_is_not_logged_in():
    assert listen("gemini", []).report(exited(41)).trouble.needs_person


def journal_line(hour, output):
    payload = {"model": "gpt-5.5", "usage": {"input_tokens": 0, "output_tokens": output}}
    return (
        json.dumps({"timestamp": f"2026-01-01T{hour}:00:00Z", "type": "token_usage_record", "payload": payload}) + "\n"
    )


def test_a_journal_is_followed_line_by_whole_line_from_where_this_call_began(tmp_path):
    journal = tmp_path / ".codex/sessions/2026/01/01/rollout-x-thread.jsonl"
    journal.parent.mkdir(parents=True)
    began = datetime.fromisoformat("2026-01-01T11:00:00Z").timestamp()
    started = [{"type": "thread.started", "thread_id": "thread"}]
    transcript = listen("codex", started, home=tmp_path, resume=Conversation("thread"), at=began)
    assert transcript.usage(None) == Usage()

    lines = journal_line(10, 1) + journal_line(12, 20) + "not json\n" + journal_line(12, -5) + journal_line(13, 300)
    journal.write_text(lines[:-30])
    assert transcript.usage(None).output_tokens == 20

    journal.write_text(lines)
    assert transcript.usage(None) == Usage(("gpt-5.5",), pytest.approx(0.032), True, 0, 320)

    journal.unlink()
    os.mkfifo(journal)
    assert transcript.usage(None).output_tokens == 320


@pytest.mark.parametrize("path", sorted(TRANSCRIPTS.iterdir()), ids=lambda path: path.stem)
def test_logs_tell_each_event_in_words(path):
    assert '"type"' not in readable_output(GRID, path.read_bytes())


def test_logs_leave_the_json_of_any_other_program_as_it_is():
    line = '{"type": "note", "session_id": "mine"}\n'

    assert readable_output(GRID, line.encode()) == line


def places(value):
    """Every container and key in a JSON value."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@given(
    st.sampled_from(sorted(path.stem for path in TRANSCRIPTS.iterdir())),
    st.lists(st.tuples(st.integers(0, 999), st.sampled_from([None, -1, 1e308, 10**30, "", "../*", [], {}, [1], True]))),
)
def test_events_of_a_shape_that_another_version_might_print_break_nothing_and_earn_no_money(name, changes):
    output, program = printed(name), name.partition("-")[0]
    spots = [spot for message in output for spot in places(message)]
    for number, value in changes:
        container, key = spots[number % len(spots)]
        container[key] = value

    transcript = listen(program, output)

    transcript.report(exited(1))
    assert (transcript.usage(None).cost_usd or 0) >= 0
    assert all(isinstance(BUILT_IN[program].narrate(message), str | None) for message in output)
