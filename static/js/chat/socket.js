// Keeps the session's socket open. The frames are described in agentsite/chat/live/consumer.py.

const SIGNED_OUT = 4401;
const NOT_FOUND = 4404;
const BAD_CURSOR = 4409;
const RETRIED_BY_HTMX = [1006, 1011, 1012, 1013];

const offline = document.getElementById("offline");
const delay = (failures) => Math.min(250 * 2 ** failures, 5000) * (0.5 + Math.random() / 2);
let failures = 0;
let isFresh = false;

htmx.config.wsReconnectDelay = () => delay(failures);

// htmx would use its first address again, and so the page would get every event since it was loaded.
htmx.createWebSocket = (address) => {
  const after = document.getElementById("cursor").textContent;
  isFresh = true;
  return new WebSocket(`${address}?${new URLSearchParams({ after, language: document.documentElement.lang })}`);
};

htmx.on("htmx:wsBeforeMessage", () => {
  if (!isFresh) return;
  isFresh = false;
  failures = 0;
  offline.hidden = true;
  for (const block of document.querySelectorAll(".open-block")) block.closest(".entry").remove();
});

htmx.on("htmx:wsClose", ({ detail }) => {
  const { code } = detail.event;
  if (code === SIGNED_OUT || code === BAD_CURSOR) return location.reload();
  if (code === NOT_FOUND) return location.assign("/");
  offline.hidden = false;
  failures += 1;
  if (!RETRIED_BY_HTMX.includes(code)) setTimeout(detail.socketWrapper.reconnect, delay(failures));
  if (failures % 4 === 0) reloadIfSignedOut();
});

/** A browser cannot distinguish a refused socket from an unreachable server. */
async function reloadIfSignedOut() {
  const response = await fetch(location.href, { method: "HEAD", redirect: "manual" }).catch(() => null);
  if (response?.type === "opaqueredirect") location.reload();
}
