// Keeps the watched session's socket open. Each frame is a run of htmx out-of-band swaps.

const SIGNED_OUT = 4401;
const NOT_FOUND = 4404;
const RETRY_MS = 1000;

const watched = document.getElementById("watched");
const offline = document.getElementById("offline");

function connect() {
  const address = new URL(watched.dataset.socket, location.href.replace(/^http/, "ws"));
  address.searchParams.set("language", document.documentElement.lang);
  const socket = new WebSocket(address);
  socket.onmessage = ({ data }) => {
    offline.hidden = true;
    htmx.swap(watched, data, { swapStyle: "none" });
  };
  socket.onclose = ({ code }) => {
    if (code === SIGNED_OUT || code === NOT_FOUND) return location.reload();
    offline.hidden = false;
    setTimeout(connect, RETRY_MS * (1 + Math.random()));
  };
}

connect();
