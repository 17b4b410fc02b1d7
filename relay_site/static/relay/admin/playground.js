// Sets up <relay-chat> for a skill's playground or a tool's test, and adds what only admins see.

const { element } = relay;
const chat = document.querySelector("relay-chat");
const form = document.getElementById("playground");
const link = (text, href) => Object.assign(element("a", "r-link", text), { href, target: "_blank" });

// The element that is shown in one of the chat's slots.
function slotted(name) {
  return [...chat.children].find(({ slot }) => slot === name) ?? chat.appendChild(Object.assign(element("div", ""), { slot: name }));
}

// Markup that has not changed is left alone, so that what the admin unfolded stays open.
function showHtml(node, html) {
  if (node.shownHtml !== html) node.innerHTML = node.shownHtml = html;
}

// The server words states, amounts and sources, so that they read as on every other page.
async function showSummary(runId) {
  const summary = await (await fetch(`${chat.dataset.summary}&run=${runId}`)).json();
  for (const [id, { badge, review }] of Object.entries(summary.calls)) {
    showHtml(slotted(`${id}-status`), badge);
    if (!slotted(id).querySelector("form")) slotted(id).replaceChildren(review && element("p", "r-after", link("Review this call", review)));
  }
  const footer = slotted(runId);
  if (!footer.firstChild) footer.append(element("div", ""), element("p", ""));
  showHtml(footer.firstChild, summary.sources);
  if (summary.ending) footer.lastChild.replaceWith(element("p", `r-aside ${summary.tone}`, `${summary.ending} · `, link("timeline", summary.page)));
  for (const [id, text] of Object.entries(summary.chat)) document.getElementById(id)?.replaceChildren(text);
}

// Summaries are fetched one after another, so that an older one never replaces a newer one.
let updates = Promise.resolve();
const queued = new Set();

function update({ detail: { runId, calls } }) {
  if (form) form.elements.user_id.readOnly = true; // A session keeps its user.
  for (const { id, outcome } of calls) if (outcome) slotted(id).replaceChildren();
  if (queued.has(runId)) return;
  queued.add(runId);
  updates = updates.then(() => {
    queued.delete(runId);
    return showSummary(runId).catch(() => {}); // The next update makes up for one that fails.
  });
}

// The admin answers in the place of the app's page.
function askForResult({ id }) {
  const field = Object.assign(element("input", "r-input r-grow"), { ariaLabel: "Result", placeholder: "What your app would return" });
  const question = slotted(id).appendChild(element("form", "r-row r-after", field, element("button", "r-button", "Return it")));
  return new Promise((resolve) => {
    question.onsubmit = (event) => {
      event.preventDefault();
      resolve(field.value);
    };
  });
}

function getToken() {
  return relay.post(chat.dataset.token, form ? new FormData(form) : {}).catch(({ message }) => {
    return Response.json({ error: { code: "refused", message } }, { status: 400 });
  });
}

if (chat) {
  const showTheme = () => chat.setAttribute("theme", document.documentElement.classList.contains("dark") ? "dark" : "light");
  new MutationObserver(showTheme).observe(document.documentElement, { attributeFilter: ["class"] });
  showTheme();
  chat.addEventListener("relay-turn", update);
  Object.assign(chat, { getToken, onToolCall: askForResult });
}
if (form) {
  chat.texts = {
    title: chat.dataset.skill,
    greeting: "Try this skill",
    intro: "It answers as it was last saved. Its tools really run, and the usual approvals and budget apply.",
    // An admin can act on Relay's own words for these, which name the limit or the cause.
    ...Object.fromEntries(["quota_exceeded", "rate_limited", "provider_failure", "prompt_too_long"].map((code) => [code, null])),
  };
  relay.putInAddress("chat", chat.dataset.chat);
  form.addEventListener("input", () => chat.renewToken?.(), { capture: true });
  form.addEventListener("submit", (event) => event.preventDefault());
}
