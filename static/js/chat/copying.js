// The buttons that copy a block of code or a reply.

import { announce } from "./announcing.js";

export function addCopyButtons() {
  const button = document.getElementById("copy-code").content.firstElementChild;
  for (const head of document.querySelectorAll(".code-head:not(:has(button))")) head.append(button.cloneNode(true));
}

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-copies]");
  if (!button) return;
  const source =
    button.dataset.copies === "code"
      ? button.closest(".code").querySelector("code")
      : [...button.closest(".turn").querySelectorAll(".reply > .prose, .reply > .output > pre")].at(-1);
  if (!source) return;
  if (button.dataset.copies === "code" && navigator.clipboard) {
    await navigator.clipboard.writeText(source.textContent);
  } else {
    // This keeps a reply's formatting, and works on a site without TLS, which has no `clipboard`.
    getSelection().selectAllChildren(source);
    document.execCommand("copy");
    getSelection().removeAllRanges();
  }
  announce(button.dataset.done);
  button.classList.add("copied");
  setTimeout(() => button.classList.remove("copied"), 1500);
});
