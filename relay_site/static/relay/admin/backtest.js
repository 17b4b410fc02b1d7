// The policy editor's backtest: starts one for the policy as it is on the page, and follows it.

(() => {
  const card = document.getElementById("policy-backtest");
  if (!card) return;
  const settings = document.querySelector("[data-settings]");
  const [button, result] = ["button", "[role=status]"].map((each) => card.querySelector(each));
  const outdated = card.querySelector("[data-outdated]");
  const POLL_MS = 400;
  const policy = () => [...settings.querySelectorAll("[name]")].map(({ name, value }) => [name, value]);
  let tried;

  function markIfOutdated() {
    outdated.hidden = !tried || tried === JSON.stringify(policy());
  }

  async function follow(url) {
    do {
      const response = await fetch(url, { redirect: "manual" });
      if (!response.ok) throw new Error("Reload the page.");
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      result.replaceChildren(...page.body.childNodes);
    } while (result.querySelector("[data-running]") && await new Promise((go) => setTimeout(go, POLL_MS, true)));
  }

  button.addEventListener("click", async () => {
    button.disabled = true;
    tried = JSON.stringify(policy());
    markIfOutdated();
    try {
      const fields = [...policy(), ["last", card.querySelector("select").value]];
      await follow((await (await relay.post(card.dataset.start, fields)).json()).url);
    } catch (error) {
      tried = undefined;
      result.replaceChildren(`No backtest. ${error.message}`);
    }
    button.disabled = false;
  });

  for (const type of ["input", "click"]) document.addEventListener(type, markIfOutdated);
})();
