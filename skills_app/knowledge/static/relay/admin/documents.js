// The knowledge pages: live progress, uploads, trying a search, and testing an endpoint.

document.addEventListener("DOMContentLoaded", () => {
  const { element } = relay;
  const badge = (text, tone) => element("span", `r-badge ${tone}`, text);
  const verdict = (word, tone, text) => element("p", "", badge(word, tone), " ", text);

  function onSubmit(id, work) {
    const form = document.getElementById(id);
    form?.addEventListener("submit", async (event) => {
      event.preventDefault();
      const [button, result] = ["button", "#result"].map((each) => form.querySelector(each));
      button.disabled = true;
      result.replaceChildren();
      try {
        await work(form, result);
      } catch (error) {
        result.append(verdict("Failed", "bad", error.message));
      }
      button.disabled = false;
    });
  }

  async function send(form, file) {
    if (file.size > form.dataset.maxBytes) throw new Error("The file is over the limit on size.");
    const body = new FormData(form);
    body.set("file", file);
    const response = await fetch("", { method: "POST", body, redirect: "manual" });
    if (response.ok) return;
    const refusal = await response.json().catch(() => null);
    throw new Error(refusal?.error.message ?? "Refused. Reload the page.");
  }

  // The theme takes every file input for a part of its own widget, which holds only one file.
  document.getElementById("upload")?.addEventListener("change", (e) => e.stopPropagation(), true);

  onSubmit("upload", async (form, result) => {
    let allStored = true;
    for (const file of form.querySelector("#files").files) {
      const line = result.appendChild(element("div", "r-item", verdict("Sending", "info", file.name)));
      try {
        await send(form, file);
        line.replaceChildren(verdict("Stored", "good", file.name));
      } catch (error) {
        allStored = false;
        line.replaceChildren(verdict("Refused", "bad", file.name), element("p", "r-soft", error.message));
      }
    }
    if (allStored) return location.assign(form.dataset.next);
    result.append(Object.assign(element("a", "r-link", "See the documents"), { href: form.dataset.next }));
  });

  onSubmit("search-documents", async (form, result) => {
    const { passages, warning } = await (await relay.post("", new FormData(form))).json();
    if (warning) result.append(verdict("Note", "warn", warning));
    if (!passages.length) result.append("No passage bears on that.");
    for (const { document: name, place, score, text } of passages) {
      const source = [element("strong", "", name), element("span", "r-soft r-grow", place)];
      const head = element("div", "r-row", ...source, badge(score.toFixed(2), "info"));
      result.append(element("div", "r-item", head, element("p", "r-text", text)));
    }
  });

  onSubmit("test-embeddings", async (form, result) => {
    const { ok, message } = await (await relay.post("", new FormData(form))).json();
    result.append(ok ? verdict("Connected", "good", message) : verdict("Failed", "bad", message));
  });

  (async function followProgress() {
    const live = "#result_list, #document";
    while (document.querySelector("[data-working]")) {
      await new Promise((resume) => setTimeout(resume, 1500));
      const response = document.hidden ? null : await fetch("").catch(() => null);
      if (!response) continue;
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      if (!page.querySelector(live)) return;
      document.querySelector(live).replaceWith(page.querySelector(live));
    }
  })();
});
