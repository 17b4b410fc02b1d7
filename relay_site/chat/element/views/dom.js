// Building elements. Children are elements or text, and never markup.

// A property whose name has a dash, and `role` and `part`, are set as attributes.
export function h(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag || "div");
  if (classes.length) node.className = classes.join(" ");
  for (const [name, value] of Object.entries(properties)) {
    if (/-|^(role|part)$/.test(name)) node.setAttribute(name, value);
    else node[name] = value;
  }
  return fill(node, ...children);
}

// Replaces the node's children, leaving out those that are false, empty or missing.
export function fill(node, ...children) {
  node.replaceChildren(...children.flat(2).filter(Boolean));
  return node;
}

// Gives the node these children in this order, without moving those that are already in place.
export function arrange(node, children) {
  const wanted = new Set(children);
  for (const child of [...node.children]) if (!wanted.has(child)) child.remove();
  children.forEach((child, at) => node.children[at] === child || node.insertBefore(child, node.children[at] ?? null));
}

// Makes the node's children, from `start` on, look like these. Those that are alike stay, and with
// them the user's selection, focus and scrolling.
export function patch(node, children, start = 0) {
  let old = node.childNodes[start];
  for (const child of children) {
    const next = old?.nextSibling;
    if (!old) node.append(child);
    else if (old instanceof Text && child.data?.startsWith(old.data)) old.appendData(child.data.slice(old.length));
    else if (!old.cloneNode().isEqualNode(child.cloneNode())) old.replaceWith(child);
    else if (!old.isEqualNode(child)) patch(old, [...child.childNodes]);
    old = next;
  }
  for (let next; old; old = next) {
    next = old.nextSibling;
    old.remove();
  }
}

// The second click of a double click is ignored: another button may have come under the pointer.
export const button = (classes, onClick, ...children) =>
  h(`button${classes}`, { type: "button", onclick: (event) => event.detail > 1 || onClick(event) }, ...children);

export function iconButton(name, label, onClick, classes = "") {
  return Object.assign(button(`.icon${classes}`, onClick, icon(name)), { title: label, ariaLabel: label });
}

export function copyButton(t, getText, announce) {
  const node = iconButton("copy", t("copy"), async () => {
    await navigator.clipboard.writeText(getText());
    fill(node, icon("check"));
    announce(t("copied"));
    setTimeout(() => fill(node, icon("copy")), 1500);
  });
  return navigator.clipboard && node; // Pages on plain HTTP have no clipboard.
}

// Whether this is Enter, and not the Enter that picks a word in an input method. Safari sends that
// one after the composition has ended, with the key code 229.
export const isEnter = (event) => event.key === "Enter" && !event.shiftKey && !isComposing(event);
export const isEscape = (event) => event.key === "Escape" && !isComposing(event);
const isComposing = (event) => event.isComposing || event.keyCode === 229;

export const hasFocus = (node) => node.matches(":focus-within");

const PATHS = {
  alert: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zM12 8v4.5M12 16v.01",
  check: "m5 12.5 4.5 4.5L19 7.5",
  chevron: "m7 10 5 5 5-5",
  clock: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zM12 7.5V12l3 2",
  close: "m6 6 12 12M18 6 6 18",
  copy: "M11 9h7a2 2 0 0 1 2 2v7a2 2 0 0 1-2 2h-7a2 2 0 0 1-2-2v-7a2 2 0 0 1 2-2zM5.5 15A1.5 1.5 0 0 1 4 13.5V6a2 2 0 0 1 2-2h7.5A1.5 1.5 0 0 1 15 5.5",
  down: "M12 5v14m-6-6 6 6 6-6",
  edit: "m4 20 1-4.5L16 4.5a2.47 2.47 0 0 1 3.5 3.5l-11 11zM14 6.5l3.5 3.5",
  file: "M13.5 3H7a2 2 0 0 0-2 2v14a2 2 0 0 0 2 2h10a2 2 0 0 0 2-2V8.5zM13 3v6h6M9 13h6M9 17h4",
  menu: "M4 8h16M4 16h10",
  new: "M11 4H7a3 3 0 0 0-3 3v10a3 3 0 0 0 3 3h10a3 3 0 0 0 3-3v-4M10 14l.7-3.2L17.8 3.7a1.77 1.77 0 0 1 2.5 2.5l-7.1 7.1z",
  plus: "M12 5v14M5 12h14",
  redo: "M19.5 14a7.75 7.75 0 1 1-1.7-7.2L20 9.3M20 4.5v5h-5",
  shield: "M12 3 5 6v5.5c0 4.3 2.8 7.8 7 9.5 4.2-1.7 7-5.2 7-9.5V6zM9 12l2.2 2.2L15 10",
  spark: "M12 3c.7 5.3 3.7 8.3 9 9-5.3.7-8.3 3.7-9 9-.7-5.3-3.7-8.3-9-9 5.3-.7 8.3-3.7 9-9z",
  spinner: "M12 4a8 8 0 1 1-8 8",
  stop: "M8 8h8v8H8z",
  thumb: "M8 11v9H5a1 1 0 0 1-1-1v-7a1 1 0 0 1 1-1h3l3.5-7c1.8 0 2.8 1.3 2.5 3l-.5 3H18a2 2 0 0 1 2 2.4l-1.2 6A2 2 0 0 1 16.8 20H8",
  trash: "M4.5 7h15M9.5 7V4.5h5V7M6.5 7l.8 11.2A2 2 0 0 0 9.3 20h5.4a2 2 0 0 0 2-1.8L17.5 7",
  up: "M12 19V5m-6 6 6-6 6 6",
};

export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("class", `i-${name}`);
  svg.ariaHidden = "true";
  path.setAttribute("d", PATHS[name]);
  svg.append(path);
  return svg;
}
