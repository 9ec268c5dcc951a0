// The message being written. It stays in the box, even across a reload, until the server has accepted it.

import { showProblem } from "./page.js";

const form = document.getElementById("composer");
const { text, key, files: picker } = form.elements;
const storageKey = `unsent:${document.body.dataset.user}:${location.pathname}`;

let files = [];
let sent = null;

/** The server takes each key once, so a repeated send adds nothing, and a changed message needs a new key. */
function changed(newKey = crypto.getRandomValues(new Uint32Array(4)).join("-")) {
  key.value = newKey;
  form.classList.toggle("typed", Boolean(text.value.trim() || files.length));
  text.style.height = "auto";
  text.style.height = `${text.scrollHeight}px`;
  sessionStorage.setItem(storageKey, JSON.stringify({ text: text.value, key: newKey }));
}

function setFiles(chosen) {
  files = chosen;
  document.getElementById("chips").replaceChildren(...files.map(chipFor));
  changed();
}

function chipFor(file) {
  const chip = document.getElementById("chip").content.firstElementChild.cloneNode(true);
  chip.querySelector("span").textContent = file.name;
  chip.querySelector("button").addEventListener("click", () => {
    setFiles(files.filter((other) => other !== file));
    text.focus();
  });
  return chip;
}

function attach(offered) {
  const fits = (file) => file.size <= Number(form.dataset.maxBytes);
  const refused = [...offered].filter((file) => !fits(file));
  showProblem(form, refused.map((file) => form.dataset.tooLarge.replace("{name}", () => file.name)).join(" "));
  setFiles([...files, ...[...offered].filter(fits)]);
}

text.addEventListener("input", () => changed());

text.addEventListener("keydown", (event) => {
  // Safari ends a composition before its Enter arrives, and marks that one with 229.
  const composing = event.isComposing || event.keyCode === 229;
  const onTouchScreen = matchMedia("(hover: none)").matches; // it has no Shift+Enter
  if (event.key !== "Enter" || event.shiftKey || composing || onTouchScreen) return;
  event.preventDefault();
  form.requestSubmit();
});

htmx.on(form, "htmx:configRequest", (event) => {
  if (event.target !== form) return;
  if (!form.classList.contains("typed")) return event.preventDefault();
  for (const file of files) event.detail.formData.append("files", file);
  sent = { text: text.value, files };
});

htmx.on(form, "htmx:beforeOnLoad", ({ target, detail }) => {
  if (target !== form || detail.xhr.status >= 300) return;
  if (text.value.startsWith(sent.text)) text.value = text.value.slice(sent.text.length);
  setFiles(files.filter((file) => !sent.files.includes(file)));
  text.focus();
});

document.getElementById("stop")?.addEventListener("click", () => text.focus()); // the button is about to be hidden
document.getElementById("attach").addEventListener("click", () => picker.click());

picker.addEventListener("change", () => {
  attach(picker.files);
  picker.value = "";
  text.focus();
});

text.addEventListener("paste", (event) => {
  // A spreadsheet offers its cells both as text and as a picture.
  if (!event.clipboardData.files.length || event.clipboardData.types.includes("text/plain")) return;
  event.preventDefault();
  attach(event.clipboardData.files);
});

for (const type of ["dragover", "drop"]) {
  document.addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    if (type === "drop") attach(event.dataTransfer.files);
  });
}

const unsent = JSON.parse(sessionStorage.getItem(storageKey) ?? "{}");
const restores = unsent.text && !text.value;
if (restores) text.value = unsent.text;
changed(restores ? unsent.key : undefined);
