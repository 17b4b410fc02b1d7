// Tests a provider's connection, and shows what came of it.

document.getElementById("provider-test").addEventListener("submit", async (event) => {
  event.preventDefault();
  const [button, status] = event.target.querySelectorAll("button, [role=status]");
  const show = (tone, label, text) =>
    status.replaceChildren(relay.element("span", `r-badge ${tone}`, label), ` ${text}`);
  button.disabled = true;
  show("", "Waiting", "");
  try {
    const { ok, model, message } = await (await relay.post(location.pathname)).json();
    show(ok ? "good" : "bad", ok ? "Works" : "Failed", `${model}: ${message}`);
  } catch (error) {
    show("bad", "Failed", error.message);
  }
  button.disabled = false;
});
