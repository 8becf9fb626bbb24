// Keeps a page current, and sends its actions. The station draws every page; this only patches the difference in.

const POLL_MS = 1000;
const AGEING_MS = 30_000;
const PAUSE_MS = 100;
const SETTLING_MS = 500;
const NOTICE_MS = 5000;
const PATIENCE_MS = 15_000;

const api = (name) => new URL(`api/v1/${name}`, import.meta.url);
const main = document.querySelector("main");
const notice = document.querySelector("#notice");
const offline = document.querySelector("#offline");

// Patching. What a person has opened, typed, selected or focused stays as it is.

const keyOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
const isOurs = (name) => name === "open" || name === "aria-disabled" || name === "aria-busy";

function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) {
      if (fresh.data.startsWith(old.data)) old.appendData(fresh.data.slice(old.length));
      else old.data = fresh.data;
    }
  } else if (old.dataset.revision && old.dataset.revision !== fresh.dataset.revision) {
    // Or a person could approve a text that came in after they had read.
    old.classList.add("frozen");
  } else if (!old.isEqualNode(fresh)) {
    const following = "follow" in old.dataset && old.scrollHeight - old.scrollTop - old.clientHeight < 30;
    for (const name of old.getAttributeNames()) {
      if (!isOurs(name) && !fresh.hasAttribute(name)) old.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (!isOurs(name) && old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    patchChildren(old, fresh);
    if (following) old.scrollTop = old.scrollHeight;
  }
}

function patchChildren(old, fresh) {
  const spare = new Map();
  for (const node of old.childNodes) {
    if (!spare.has(keyOf(node))) spare.set(keyOf(node), []);
    spare.get(keyOf(node)).push(node);
  }
  const pairs = [...fresh.childNodes].map((node) => [spare.get(keyOf(node))?.shift(), node]);
  for (const node of [...spare.values()].flat()) node.remove();
  // Text makes way for an element, never the reverse: a move loses focus and scroll position.
  let cursor = old.firstChild;
  for (const [kept, node] of pairs) {
    if (kept) patch(kept, node);
    if (kept?.nodeType === Node.ELEMENT_NODE) {
      while (cursor !== kept && cursor.nodeType !== Node.ELEMENT_NODE) {
        const passed = cursor;
        cursor = cursor.nextSibling;
        passed.remove();
      }
    }
    if (kept && kept === cursor) cursor = cursor.nextSibling;
    else old.insertBefore(kept ?? node, cursor);
  }
}

// A button that has just slid under the pointer is not the one that the person meant to press.
function settling(change) {
  const buttons = () => [...main.querySelectorAll("[data-action] button")];
  const top = (button) => Math.round(button.getBoundingClientRect().top);
  const before = new Map(buttons().map((button) => [button, top(button)]));
  change();
  for (const button of buttons().filter((one) => before.get(one) !== top(one))) {
    button.setAttribute("aria-disabled", "true");
    clearTimeout(button.settles);
    button.settles = setTimeout(() => button.removeAttribute("aria-disabled"), SETTLING_MS);
  }
}

function stopsFrom(node, side) {
  return [...main.querySelectorAll("[data-stop]")].filter((one) => node.compareDocumentPosition(one) & side);
}

// An answered card takes the focus with it. The next bead gets it, never a button.
function keepingPlace(change) {
  const focused = document.activeElement;
  const next = stopsFrom(focused, Node.DOCUMENT_POSITION_FOLLOWING);
  change();
  if (!focused.isConnected) next.find((one) => one.isConnected)?.focus({ preventScroll: true });
}

const followed = new WeakSet();

function showEnds() {
  for (const output of main.querySelectorAll("[data-follow]")) {
    if (!followed.has(output)) output.scrollTop = output.scrollHeight;
    followed.add(output);
  }
}

// What is typed or chosen is kept for this tab, so it outlasts a reload, and a card that leaves and comes back.

const FIELDS = "[data-action] :is(textarea, select)";
const draftKey = (field) => `${field.form.dataset.key} ${field.name || `lane ${field.dataset.lane}`}`;
const restored = new WeakSet();

function restoreDrafts() {
  for (const field of main.querySelectorAll(FIELDS)) {
    const draft = sessionStorage.getItem(draftKey(field));
    if (draft && !restored.has(field)) {
      field.value = draft;
      field.closest("details").open = true;
    }
    restored.add(field);
  }
}

main.addEventListener("input", ({ target }) => {
  if (target.matches(FIELDS)) sessionStorage.setItem(draftKey(target), target.value);
});

// Staying current

let shownAt = new Date();
let loading = false;
let wanted = false;
let timer;
let changes;

function showOffline(is) {
  const style = { weekday: "long", hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  offline.querySelector("time").textContent = shownAt.toLocaleString("en", style);
  offline.hidden = !is;
}

async function load() {
  // A suspended station still accepts connections, and its last page must not pass for current.
  const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.querySelector("main");
  if (!fresh) throw new Error(`The answer, with status ${response.status}, is no page.`);
  document.title = page.title;
  settling(() => {
    keepingPlace(() => patch(main, fresh));
    restoreDrafts();
  });
  showEnds();
  shownAt = new Date();
}

async function refresh() {
  wanted = true;
  if (loading) return;
  loading = true;
  clearTimeout(timer);
  while (wanted && !document.hidden) {
    wanted = false;
    const began = performance.now();
    await load().then(() => showOffline(false), () => showOffline(true));
    // As long again, so that a busy station spends half its time on this page at the very most.
    await new Promise((done) => setTimeout(done, Math.max(PAUSE_MS, performance.now() - began)));
  }
  loading = false;
  timer = setTimeout(refresh, "poll" in main.dataset ? POLL_MS : AGEING_MS);
}

// A browser allows six connections to one host, so a tab in the background gives its own up.
function listen() {
  changes?.close();
  if (document.hidden) return;
  changes = new EventSource(api("changes"));
  changes.onmessage = changes.onerror = refresh;
}

// Acting

let noticeTimer;

function showNotice(text, { refused = false } = {}) {
  notice.hidden = false;
  notice.classList.toggle("refused", refused);
  notice.querySelector("p").textContent = text;
  clearTimeout(noticeTimer);
  if (!refused) noticeTimer = setTimeout(() => (notice.hidden = true), NOTICE_MS);
}

async function act(form) {
  const body = { ...JSON.parse(form.dataset.body), ...Object.fromEntries(new FormData(form)) };
  for (const select of form.querySelectorAll("[data-lane]")) {
    body.grades = { ...body.grades, [select.dataset.lane]: select.value };
  }
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(api(form.dataset.action), request);
  if (response.ok) {
    for (const field of form.querySelectorAll(FIELDS)) sessionStorage.removeItem(draftKey(field));
    form.reset();
    showNotice(form.dataset.done);
  } else {
    const { problem, remedy } = await response.json();
    showNotice(`${problem}\n${remedy}`.trim(), { refused: true });
  }
}

main.addEventListener("submit", async (event) => {
  const form = event.target;
  event.preventDefault();
  if (form.matches("[aria-busy], :has([aria-disabled])")) return;
  form.setAttribute("aria-busy", "true");
  await act(form).catch(() => showNotice("The station did not answer, so it is not known whether that was done.", { refused: true }));
  form.removeAttribute("aria-busy");
  refresh();
});

main.addEventListener("click", (event) => {
  if (!event.target.matches("[data-thaw]")) return;
  const card = event.target.closest("[data-revision]");
  delete card.dataset.revision;
  card.querySelector("[data-action]").remove();
  card.querySelector("a").focus();
  notice.hidden = true;
  refresh();
});

notice.querySelector("button").addEventListener("click", () => (notice.hidden = true));

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") notice.hidden = true;
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, textarea, select")) return;
  if (event.key === "/") {
    event.preventDefault();
    document.querySelector("#search").select();
  } else if (event.key === "j" || event.key === "k") {
    const side = event.key === "j" ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
    stopsFrom(event.target, side).at(event.key === "j" ? 0 : -1)?.focus();
  }
});

document.addEventListener("visibilitychange", listen);
main.querySelector(".node[aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
showEnds();
restoreDrafts();
listen();
