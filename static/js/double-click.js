// A double click acts once. By its second click, Send may have become Stop, or another page may have loaded with
// an Approve in the same place. So after any click, the buttons that post ignore the pointer for a moment.
// This script is not deferred: the pause must carry over to the next page before that is painted.

{
  const PAUSE_MS = 700;
  const POSTS = `form:is([method="post"], [hx-post]) :is(button, [type="submit"]), button:is([hx-post], [form])`;
  const root = document.documentElement;
  let timer;

  const pauseFor = (milliseconds) => {
    root.classList.add("just-clicked"); // see controls.css
    clearTimeout(timer);
    timer = setTimeout(() => root.classList.remove("just-clicked"), milliseconds);
  };

  const left = PAUSE_MS - (Date.now() - sessionStorage.getItem("clicked-at"));
  if (left > 0 && left <= PAUSE_MS) pauseFor(left);

  document.addEventListener(
    "click",
    (event) => {
      const control = event.target.closest(`a, button, [type="submit"]`);
      if (!control || !event.isTrusted) return;
      // CSS stops neither a key that is pressed twice, nor a double click that is slower than the pause.
      const isRepeat = event.detail > 1 || (control.matches(":focus") && root.matches(".just-clicked"));
      if (isRepeat && control.matches(POSTS)) {
        event.preventDefault();
        event.stopPropagation();
        return;
      }
      sessionStorage.setItem("clicked-at", Date.now());
      pauseFor(PAUSE_MS);
    },
    { capture: true },
  );

  // A decided request's replacement keeps its height, so that the next one does not move under the pointer.
  let keptHeight;
  document.addEventListener("htmx:beforeSwap", ({ target }) => {
    keptHeight = target.matches("[data-keeps-height]") ? target.getBoundingClientRect().height : 0;
  });
  document.addEventListener("htmx:afterSwap", ({ target }) => {
    if (keptHeight) target.style.minHeight = `${keptHeight}px`;
  });
}
