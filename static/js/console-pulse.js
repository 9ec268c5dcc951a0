// Turns the server's word that something has changed into the event that live parts of the page wait for.
// They also refresh slowly by themselves, as their ages grow.

const SIGNED_OUT = 4401;
const RETRY_MS = 2000;

function connect() {
  const socket = new WebSocket(new URL("/admin/pulse/", location.href.replace(/^http/, "ws")));
  socket.onmessage = () => htmx.trigger(document.body, "pulse");
  socket.onclose = ({ code }) => {
    if (code !== SIGNED_OUT) setTimeout(connect, RETRY_MS * (1 + Math.random()));
  };
}

connect();
