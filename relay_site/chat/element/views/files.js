// Files: those that are being attached to a message, and those that a sent message has.

import { button, fill, h, icon, iconButton } from "./dom.js";

const MAX_FILES = 20;
const MAX_MB = 20;
const THUMBNAIL = 96;

// A canvas shows the picture with no permission from the page's Content-Security-Policy.
function preview(mediaType, getBlob) {
  const node = h("span.preview", {}, icon("file"));
  const draw = (image) => {
    const side = Math.min(image.width, image.height);
    const canvas = h("canvas", { width: THUMBNAIL, height: THUMBNAIL, ariaHidden: "true" });
    const crop = [(image.width - side) / 2, (image.height - side) / 2, side, side];
    Object.assign(canvas.getContext("2d"), { imageSmoothingQuality: "high" }).drawImage(image, ...crop, 0, 0, THUMBNAIL, THUMBNAIL);
    image.close();
    fill(node, canvas);
  };
  // A picture that cannot be read keeps the plain icon.
  if (mediaType.startsWith("image/")) getBlob().then(createImageBitmap).then(draw, () => {});
  return node;
}

const contentOf = async (api, { id }) => (await api.request("GET", `files/${id}/content`)).blob();
const nameOf = ({ name }) => h("bdi.name", {}, name);

export function sentFile({ api, t, attempt }, file) {
  const download = async () => {
    // With this type, the browser saves the file and never opens it as a page of the host's site.
    const href = URL.createObjectURL(new Blob([await contentOf(api, file)], { type: "application/octet-stream" }));
    h("a", { href, download: file.name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
  const node = button(".file", () => attempt(download), preview(file.media_type, () => contentOf(api, file)), nameOf(file));
  return Object.assign(node, { ariaLabel: t("download", file) });
}

export class Attachments {
  node = h(".files");
  #context;
  #onChange;
  #entries = new Set();

  constructor(context, onChange) {
    [this.#context, this.#onChange] = [context, onChange];
  }

  get count() {
    return this.#entries.size;
  }

  // The files that Relay has stored.
  get files() {
    return [...this.#entries].flatMap(({ stored }) => stored ?? []);
  }

  set files(files) {
    for (const entry of this.#entries) this.#remove(entry);
    for (const file of files) this.#entry(file, preview(file.media_type, () => contentOf(this.#context.api, file))).stored = file;
  }

  // Waits for the uploads, and tells whether all of them worked.
  async areStored() {
    await Promise.all([...this.#entries].map(({ upload }) => upload));
    return this.files.length === this.count;
  }

  add(files) {
    const { t, warn } = this.#context;
    const room = MAX_FILES - this.count;
    if (files.length > room) warn(t("tooManyFiles", { count: MAX_FILES }));
    for (const file of [...files].slice(0, room)) {
      const entry = this.#entry(file, preview(file.type, async () => file));
      entry.upload = this.#upload(file, entry);
    }
    this.#onChange();
  }

  async #upload(file, entry) {
    const { api, t } = this.#context;
    const progress = entry.words.appendChild(h("progress", { ariaLabel: t("uploading", file) }));
    try {
      if (file.size > MAX_MB * 2 ** 20) throw new Error(t("fileTooLarge", { size: MAX_MB }));
      const { id, name, media_type } = await api.upload(file, (part) => (progress.value = part), entry.stop.signal);
      entry.stored = { id, name, media_type };
    } catch (error) {
      this.#showFailure(file, entry, error);
    }
    progress.remove();
    this.#onChange();
  }

  #showFailure(file, entry, error) {
    const { t, restoreFocus } = this.#context;
    const problem = entry.words.appendChild(h("span.problem", { role: "alert" }, t.error(error)));
    entry.node.classList.add("refused");
    if (!error.isTemporary) return;
    const retry = iconButton("redo", t("retry"), () => {
      for (const node of [problem, retry]) node.remove();
      entry.node.classList.remove("refused");
      entry.upload = this.#upload(file, entry);
      restoreFocus();
    });
    entry.words.after(retry);
  }

  #entry(file, picture) {
    const { t, restoreFocus } = this.#context;
    const entry = { stop: new AbortController(), words: h("span.words", {}, nameOf(file)) };
    const remove = iconButton("close", t("remove", file), () => {
      this.#remove(entry);
      this.#onChange();
      restoreFocus();
    });
    entry.node = this.node.appendChild(h(".file", {}, picture, entry.words, remove));
    this.#entries.add(entry);
    return entry;
  }

  #remove(entry) {
    entry.stop.abort();
    entry.node.remove();
    this.#entries.delete(entry);
  }
}
