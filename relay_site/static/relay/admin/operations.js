// A connector's tools: filtering the list, ticking many at once, and showing that a button waits.

for (const form of document.querySelectorAll("[data-waits]")) {
  form.addEventListener("submit", ({ submitter }) => submitter.append("…"));
}

const list = document.getElementById("operations");
const filter = list?.querySelector("[type=search]");

filter?.addEventListener("input", () => {
  const words = filter.value.toLowerCase().split(/\s+/);
  for (const row of list.querySelectorAll("tbody tr")) {
    row.hidden = !words.every((word) => row.textContent.toLowerCase().includes(word));
  }
});

// Enter would save the ticks.
filter?.addEventListener("keydown", (event) => event.key === "Enter" && event.preventDefault());

list?.addEventListener("click", ({ target }) => {
  if (!("tick" in target.dataset)) return;
  for (const box of list.querySelectorAll("tr:not([hidden]) [name=picked]:enabled")) {
    box.checked = Boolean(target.dataset.tick);
  }
});

// As one field, since Django refuses a form with over a thousand.
list?.addEventListener("formdata", ({ formData }) => {
  formData.set("picked", formData.getAll("picked").join());
});
