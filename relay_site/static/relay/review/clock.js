// Rewrites each <time> as time ago or time left, by the server's clock.

const UNITS = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];
const URGENT_SECONDS = 15 * 60;
const ahead = Date.parse(document.documentElement.dataset.now) - Date.now();

function span(seconds, parts) {
  const first = UNITS.findIndex(([, size]) => seconds >= size);
  return UNITS.slice(first, Math.max(first + 1, Math.min(first + parts, 3)))
    .map(([unit, size], at) => [Math.floor((at ? seconds % UNITS[first][1] : seconds) / size), unit])
    .filter(([count]) => count)
    .map((part) => part.join(" "))
    .join(" ");
}

function wording(style, at, seconds) {
  if (style === "left") return seconds < 1 ? "expired" : `${span(seconds, 2)} left`;
  if (-seconds > 7 * 86400) return at.toLocaleDateString([], { dateStyle: "medium" });
  return -seconds < 60 ? "just now" : `${span(-seconds, 1)} ago`;
}

export function tick() {
  for (const time of document.querySelectorAll("time[data-style]")) {
    const at = new Date(time.dateTime);
    const seconds = (at - Date.now() - ahead) / 1000;
    const text = wording(time.dataset.style, at, seconds);
    if (time.textContent !== text) time.textContent = text;
    time.title ||= at.toLocaleString();
    time.classList.toggle("urgent", time.dataset.style === "left" && seconds < URGENT_SECONDS);
  }
}

tick();
setInterval(tick, 1000);
