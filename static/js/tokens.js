const copy = document.getElementById("copy-token");

// Browsers offer the clipboard only over HTTPS and on localhost.
if (copy && navigator.clipboard) {
  copy.hidden = false;
  copy.addEventListener("click", async () => {
    await navigator.clipboard.writeText(document.getElementById("new-token").textContent);
    copy.textContent = copy.dataset.done;
  });
}

// A reload would otherwise send the form again, and make a second token.
history.replaceState(null, "");
