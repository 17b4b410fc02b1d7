// Sets up the demo's chat, and marks the step of the guide that the visitor has reached.

const chat = document.querySelector("relay-chat");
const steps = [...document.querySelectorAll(".guide li")];

chat.getToken = () => fetch(`${location.pathname}/token`, { method: "POST" });
chat.texts = { title: "Bank assistant", greeting: "Hello, Ada", intro: "Ask about your accounts, or move some money." };
chat.suggestions = ["Transfer $600 from checking to savings", "What is my balance?", "What did I spend this month?"];

chat.addEventListener("relay-turn", ({ detail: { calls } }) => {
  const transfer = calls.find(({ name }) => name === "transfer_funds");
  if (!transfer) return;
  const reached = transfer.outcome === "done" ? steps.length : transfer.outcome ? 0 : { confirm: 1, review: 2 }[transfer.needs[0]];
  if (reached === undefined) return;
  steps.forEach((step, at) => {
    step.classList.toggle("done", at < reached);
    step.ariaCurrent = at === Math.min(reached, steps.length - 1) ? "step" : null;
  });
});
