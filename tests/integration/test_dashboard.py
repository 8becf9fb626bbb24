"""The dashboard in Chromium, as a person uses it."""

import re
import signal
import subprocess

import pytest
from support.dashboard import MARKUP, Dashboard, chromium
from support.site import OWN_FILE, ROUND_FILE, grade, result, until, wait_for

playwright = pytest.importorskip("playwright.sync_api", reason="run make test-integration")
expect = playwright.expect
expect.set_options(timeout=30_000)

# A click that was meant for whatever was there a moment before.
CLICK_WHAT_APPEARS = """() => new MutationObserver((_, observer) => {
    const button = document.querySelector("[data-action] button");
    if (!button) return;
    observer.disconnect();
    button.click();
    window.sent = button.form.hasAttribute("aria-busy");
}).observe(document.body, {subtree: true, childList: true})"""


@pytest.fixture(scope="module")
def browser(tool):
    with chromium(tool("chromium")) as browser:
        yield browser


@pytest.fixture
def page(browser):
    """It fails the test if a script breaks, the policy is violated, or anything is fetched from elsewhere."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
    yield page
    page.close()
    assert not faults


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_a_bead_titled_with_a_script_is_approved_and_watched_until_it_lands(site, page):
    site.role("build", f"echo Reading.\n{wait_for('more')}echo '{MARKUP}'\n{wait_for('end')}{OWN_FILE}")
    site.up()
    page.goto(Dashboard(site).url)
    expect(page.locator("h1")).to_have_text("Nothing needs you")
    page.evaluate(CLICK_WHAT_APPEARS)
    bead = site.bead(title=MARKUP, approve=False)
    expect(page.locator("#approvals")).to_contain_text("ls *.txt")
    assert page.evaluate("window.sent") is False
    button(page, "Approve").click()
    page.locator("aside").get_by_role("link", name=MARKUP).click()
    page.evaluate("window.neverReloaded = true")

    expect(page.locator("[data-step=build]")).to_have_class("running")
    expect(page.locator(".output")).to_have_text("Reading.")
    site.signal("more")
    expect(page.locator(".output")).to_contain_text(MARKUP)
    site.signal("end")
    expect(page.locator(".lead .state")).to_have_text("landed")
    expect(page.locator("#diff")).to_contain_text(f"+{bead}")
    expect(page.locator(".circuit li:not(.done)")).to_have_count(0)
    assert site.landed() == {f"{bead}.txt"} and page.evaluate("window.neverReloaded")
    assert page.locator("h1").inner_text() == MARKUP and page.title() == f"{bead} · app"
    assert page.locator("main script, main img").count() == 0

    site.grid("down")
    expect(page.get_by_role("alert")).to_contain_text("The station does not answer.")


def test_a_text_that_changes_under_the_reader_is_not_approved(site, page):
    bead = site.bead(approve=False)
    site.up()
    page.goto(Dashboard(site).url)
    site.grid("bead", "update", bead, "--plan", "ls other.txt")
    expect(button(page, "Show the new text")).to_be_visible()
    expect(page.locator(".plan")).to_have_text("ls *.txt")
    button(page, "Approve").click()
    expect(page.get_by_role("status")).to_contain_text("was not approved")
    assert site.state(bead) == "unapproved"
    button(page, "Show the new text").click()
    expect(page.locator(".plan")).to_have_text("ls other.txt")
    button(page, "Approve").click()
    expect(page.get_by_role("status")).to_have_text(f"{bead} is approved.")


def test_gates_are_answered_by_keyboard_and_what_is_typed_outlasts_an_update(site, page):
    site.role("build", OWN_FILE + "echo '# more' >> grid.toml")
    site.role("critic", f'if [ "$GRID_LANE" = test-coverage ]; then\n{grade("F", MARKUP)}else\n{grade("A")}fi')
    bead = site.bead("--set", "grid.circuit=reviewed")
    site.up()
    page.goto(Dashboard(site).url)
    expect(page.locator(".evidence pre")).to_have_text(MARKUP)
    expect(page).to_have_title("(1) Report · app")
    for key in ("j", "Tab", "Tab", "Tab", "Enter", "Tab", "B", "Tab"):
        page.keyboard.press(key)
    page.keyboard.type("Just a file, ")
    site.bead(title="Another one", approve=False)
    expect(page.locator("#approvals")).to_contain_text("Another one")
    page.keyboard.type("so no test.")
    button(page, "Record the ruling").click(trial=True)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")

    expect(page.locator("#gates")).to_contain_text("protected path")
    expect(page.locator("#approvals").get_by_role("link", name="Another one")).to_be_focused()
    button(page, "Resolve").click()
    expect(page.locator("aside")).to_contain_text("Landed on")
    ruled = {"lane": "test-coverage", "grade": "B", "rationale": "Just a file, so no test.", "ruled_by": "Tester"}
    assert any(ruled.items() <= graded.items() for graded in site.round(bead)["receipt"]["grades"])

    page.keyboard.press("/")
    page.keyboard.type("another\n")
    expect(page.locator(".board li")).to_have_text([re.compile("Another one")])


def test_a_failed_plan_shows_its_last_words_and_a_suspended_station_does_not_pass_for_live(site, page):
    site.configure(station={"max_rounds": 1})
    site.bead(plan="seq 100; echo The $((6 * 7))nd test failed; false")
    station = site.up()
    page.clock.install()
    page.goto(Dashboard(site).url)
    expect(page.locator(".evidence pre").last).to_contain_text("The 42nd test failed")
    assert page.locator(".evidence > div").evaluate("box => box.scrollHeight == box.clientHeight")
    page.get_by_text("more lines").click()
    expect(page.locator(".evidence details pre")).to_contain_text("49\n50\n51", use_inner_text=True)

    station.send_signal(signal.SIGSTOP)
    try:
        until(lambda: page.clock.fast_forward(60_000) or page.get_by_role("alert").is_visible())
    finally:
        station.send_signal(signal.SIGCONT)
    until(lambda: page.clock.fast_forward(1000) or page.get_by_role("alert").is_hidden())


def test_no_page_is_wider_than_a_phone_and_each_follows_the_colour_scheme(site, page):
    first = site.bead(title="W" * 300, plan="ls " + "x" * 300, approve=False)
    second = site.bead("--blocked-by", first)
    site.up()
    page.set_viewport_size({"width": 360, "height": 700})
    for path in ("", "board", "graph", "spend", f"bead?id={first}", f"bead?id={second}"):
        page.goto(Dashboard(site).url + path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
    for scheme, is_dark in {"light": False, "dark": True}.items():
        page.emulate_media(color_scheme=scheme)
        red = re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0]
        assert (int(red) < 128) == is_dark


def test_the_demo_can_be_watched_and_leaves_nothing_behind(site, page):
    (scratch := site.root / "scratch").mkdir()
    demo = site.spawn("demo", "--dashboard", cwd=site.root, env={"TMPDIR": str(scratch)}, stdout=subprocess.PIPE)
    page.goto(next(found[0] for line in demo.stdout if (found := re.search(r"http://\S+", line))))
    expect(page.locator("#gates")).to_contain_text("Make the output nicer")
    expect(page.locator("#approvals")).to_contain_text("Read amounts such as")
    demo.terminate()
    demo.communicate(timeout=60)
    assert demo.returncode == 0 and not list(scratch.iterdir())


def waiting_chain(site, length, **options):
    """Beads that wait for review, each built on the one before."""
    site.configure(app={"delivery": "branch", "stack": True})
    beads = [site.bead(**options)]
    for _ in range(length - 1):
        beads.append(site.bead("--blocked-by", beads[-1]))
    site.up()
    site.reaches(beads[-1], "in_review")
    return beads


def change(page, bead):
    return page.locator(f'.change[data-key="{bead}"]')


def decide(within, opener, text, name):
    within.get_by_text(opener, exact=True).click()
    within.locator("textarea:visible").fill(text)
    button(within, name).click()


def test_a_design_is_planned_approved_as_a_chain_and_merged_as_a_stack(site, page):
    steps = ["Read it", "Check it", MARKUP]
    beads = [
        {"key": title, "title": title, "description": "Add its file.", "acceptance": "It exists.", "plan": "ls *.txt"}
        | {"after": steps[:number][-1:]}
        for number, title in enumerate(steps)
    ]
    site.role("plan", result({"title": "Three steps", "beads": beads}))
    site.configure(app={"delivery": "branch", "stack": True})
    site.up()
    page.goto(Dashboard(site).url)
    decide(page.locator("#plan"), "Plan…", "Three steps, one after another.", "Plan it")
    page.get_by_text("Read the chain…").click()
    expect(page.locator(".chain h3")).to_contain_text(steps)
    assert site.calls("build") == []
    button(page, "Approve all 3").click()

    expect(page.locator("#merges article")).to_contain_text(["A stack of 3 changes"])
    ids = [waiting["id"] for waiting in site.json("review")]
    change(page, ids[2]).get_by_text("The diff, in 1 file").click()
    expect(change(page, ids[2]).locator(".added")).to_have_text(f"+{ids[2]}")
    button(page, "Merge 3").click()
    expect(page.locator("[data-key=landed] li")).to_have_count(3)
    expect(page.locator("h1")).to_have_text("Nothing needs you")
    assert site.landed() == {f"{bead}.txt" for bead in ids}


def test_a_change_is_sent_back_with_a_note_that_outlasts_a_reload_and_is_then_rejected(site, page):
    site.role("build", OWN_FILE + ROUND_FILE)
    [bead] = waiting_chain(site, 1)
    page.goto(Dashboard(site).url + f"bead?id={bead}")
    expect(change(page, bead).locator("#diff")).to_contain_text(f"+{bead}")
    page.get_by_text("Send back…").click()
    page.get_by_label("Your note").fill("Name it better.")
    page.reload()
    expect(page.get_by_label("Your note")).to_have_value("Name it better.")
    button(page, "Send it back").click()
    expect(page.locator("#diff")).to_contain_text("+2")
    assert "Name it better." in site.calls("build")[-1].brief
    expect(page.get_by_label("Your note")).to_have_value("")

    decide(change(page, bead), "Reject…", "Not wanted after all.", "Reject it")
    expect(page.locator(".lead .state")).to_have_text("parked")
    assert site.landed() == set() and site.refs(f"refs/grid/saved/{bead}")


def test_a_d_and_its_reason_outlast_a_reload_and_reach_the_next_round(site, page):
    site.role("build", OWN_FILE + ROUND_FILE)
    site.role("critic", f'if [ "$GRID_LANE$GRID_ROUND" = test-coverage1 ]; then\n{grade("F")}else\n{grade("A")}fi')
    bead = site.bead("--set", "grid.circuit=reviewed")
    site.up()
    page.goto(Dashboard(site).url)
    page.get_by_text("Overrule…").click()
    page.get_by_role("combobox").select_option("D")
    page.get_by_label("Why").fill("One test is enough.")
    page.reload()
    expect(page.get_by_label("Why")).to_have_value("One test is enough.")
    expect(page.get_by_role("combobox")).to_have_value("D")
    button(page, "Record the ruling").click()
    site.reaches(bead, "landed")
    assert ["One test is enough." in call.brief for call in site.calls("build")] == [False, True]


def test_a_chain_that_changes_under_the_reader_is_not_approved(site, page):
    second = site.bead("--blocked-by", site.bead(approve=False), approve=False)
    site.up()
    page.goto(Dashboard(site).url)
    page.get_by_text("Read the chain…").click()
    site.grid("bead", "update", second, "--plan", "ls -l *.txt")
    expect(button(page, "Show the new chain")).to_be_visible()
    button(page, "Approve all 2").click()
    expect(page.get_by_role("status")).to_contain_text("was not approved")
    button(page, "Show the new chain").click()
    expect(page.locator(".chain .plan").last).to_have_text("ls -l *.txt")
    button(page, "Approve all 2").click()
    expect(page.get_by_role("status")).to_have_text("2 beads are approved.")


def test_a_question_is_answered_and_the_landed_change_is_reverted(site, page):
    asks = result({"question": "Which name?"})
    site.role("build", f'if [ -e "$SITE/asked" ]; then\n{OWN_FILE}else\ntouch "$SITE/asked"\n{asks}fi')
    bead = site.bead(plan="true")
    site.up()
    page.goto(Dashboard(site).url)
    expect(page.locator("#gates")).to_contain_text("Which name?")
    decide(page.locator("#gates"), "Answer…", "Its own id.", "Send it")
    page.locator("[data-key=landed]").get_by_role("link").click()
    assert site.landed() == {f"{bead}.txt"} and "Its own id." in site.calls("build")[-1].brief

    decide(page.locator("[data-key=status]"), "Revert…", "It broke the night's job.", "Revert it")
    expect(page.locator(".lead .state")).to_have_text("unapproved")
    assert site.landed() == set()


def test_an_approval_is_withdrawn_in_a_tab_that_outlasts_a_restart(site, page):
    bead = site.bead("--blocked-by", site.bead(approve=False))
    site.up()
    page.goto(Dashboard(site).url + f"bead?id={bead}")
    site.grid("down")
    expect(page.get_by_role("alert")).to_be_visible()
    site.up()
    expect(page.get_by_role("alert")).to_be_hidden()
    button(page, "Withdraw the approval").click()
    expect(page.locator(".lead .state")).to_have_text("unapproved")
    assert site.state(bead) == "unapproved"


def test_a_phone_gets_the_graph_as_a_list_and_search_takes_a_short_id(site, page):
    first = site.bead(title="The first", approve=False)
    second = site.bead("--blocked-by", first, title="The second", approve=False)
    site.up()
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(Dashboard(site).url + "graph")
    expect(page.locator(".layout svg")).to_be_hidden()
    expect(page.locator(".layout li").last).to_contain_text(f"Waits for {first}")
    page.get_by_role("searchbox").fill(second.removeprefix("app-"))
    page.keyboard.press("Enter")
    expect(page.locator(".board li").first).to_contain_text("The second")
