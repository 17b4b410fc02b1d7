// Light or dark, as chosen here or in the admin. It runs before the page is drawn.

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

function applyTheme() {
  const chosen = JSON.parse(localStorage.getItem("adminTheme")) ?? "auto";
  const isDark = chosen === "auto" ? systemIsDark.matches : chosen === "dark";
  document.documentElement.classList.toggle("dark", isDark);
}

applyTheme();
systemIsDark.addEventListener("change", applyTheme);
addEventListener("storage", applyTheme);
addEventListener("click", (event) => {
  if (event.target.id !== "theme") return;
  const wantsDark = !document.documentElement.classList.contains("dark");
  const chosen = wantsDark === systemIsDark.matches ? "auto" : wantsDark ? "dark" : "light";
  localStorage.setItem("adminTheme", JSON.stringify(chosen));
  applyTheme();
});
