// Keyboard shortcuts. Each control names its own key in `data-key`.

const useKeys = document.getElementById("use-keys");
useKeys.checked = localStorage.getItem("reviewKeys") !== "off";
useKeys.onchange = () => localStorage.setItem("reviewKeys", useKeys.checked ? "on" : "off");

function move(by) {
  const rows = [...document.querySelectorAll(".row")];
  const at = rows.indexOf(document.activeElement);
  rows[at < 0 ? 0 : at + by]?.focus();
}

function press(key) {
  const control = [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key);
  // One stray key must not approve a call, so its button only takes the focus.
  if (control?.matches("input, [data-confirm]")) control.focus();
  else control?.click();
  return control;
}

addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.isComposing) return;
  if (key === "Enter" && event.repeat) return event.preventDefault();
  if (key === "Enter" && (event.ctrlKey || event.metaKey)) {
    if (target.form) event.preventDefault();
    return target.form?.requestSubmit();
  }
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (key === "Escape") return document.querySelector(":popover-open") || press(key);
  if (!useKeys.checked || target.matches("input:not([type=checkbox]), textarea, select")) return;
  if (key === "j" || key === "k") move(key === "j" ? 1 : -1);
  else if (press(key)) event.preventDefault();
});
