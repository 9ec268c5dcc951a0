// Moves the replay's slider. htmx fetches the frame for its position.

const FRAME_MS = 700;

const player = document.getElementById("player");
const play = document.getElementById("play");
const slider = player?.elements.at;
let playing = false;
let nextFrame;

function moveTo(position) {
  slider.value = position;
  slider.dispatchEvent(new Event("input", { bubbles: true }));
}

function setPlaying(now) {
  playing = now;
  play.textContent = now ? play.dataset.pause : play.dataset.play;
  clearTimeout(nextFrame);
}

player?.addEventListener("click", ({ target }) => {
  if (target.dataset.step) {
    setPlaying(false);
    moveTo(slider.valueAsNumber + Number(target.dataset.step));
  } else if (target === play) {
    setPlaying(!playing);
    if (playing) moveTo(slider.value === slider.max ? slider.min : slider.valueAsNumber + 1);
  }
});

// Each frame waits for the one before, so a slow connection skips none.
player?.addEventListener("htmx:afterRequest", ({ detail }) => {
  setPlaying(playing && detail.successful && slider.value !== slider.max);
  if (playing) nextFrame = setTimeout(() => moveTo(slider.valueAsNumber + 1), FRAME_MS);
});
