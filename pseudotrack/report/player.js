"use strict";

// The state of a point in a frame, as players.py packs it.
const UNKNOWN = 0, HIDDEN = 1, VISIBLE = 2, DISPUTED = 3;
const FRAMES_A_SECOND = 12;
const TRAIL = 8;

const view = document.getElementById("view").elements;

/** One set of tracks on a canvas, which has `layout.zoom` pixels for each of the stored picture's. */
class Panel {
  constructor(canvas, layout) {
    this.context = canvas.getContext("2d");
    this.layout = layout;
    const bytes = Uint8Array.from(atob(canvas.dataset.tracks), (letter) => letter.charCodeAt(0));
    this.values = new Int16Array(bytes.buffer);
  }

  point(frame, index) {
    const start = 4 * (frame * this.layout.hues.length + index);
    const [x, y, confidence, state] = this.values.subarray(start, start + 4);
    const scale = this.layout.zoom / this.layout.subpixels;
    return { x: x * scale, y: y * scale, confidence, state };
  }

  draw(sheet, frame) {
    const { context, layout } = this;
    const { width, height } = context.canvas;
    const [across, down] = [width / layout.zoom, height / layout.zoom];
    const [column, row] = [frame % layout.columns, Math.floor(frame / layout.columns)];
    context.drawImage(sheet, column * across, row * down, across, down, 0, 0, width, height);
    const radius = Math.max(width / 1.5, height) / 95;
    layout.hues.forEach((_, index) => this.drawPoint(frame, index, radius));
  }

  drawPoint(frame, index, radius) {
    const { context } = this;
    const point = this.point(frame, index);
    if (point.state === UNKNOWN || (point.state === HIDDEN && !view.hidden.checked)) return;
    const hue = {
      point: this.layout.hues[index],
      confidence: 1.3 * point.confidence,
      agreement: point.state === DISPUTED ? 0 : 190,
    }[view.colour.value];
    context.fillStyle = context.strokeStyle = `hsl(${hue} 100% 58%)`;
    if (view.trails.checked && point.state >= VISIBLE) this.drawTrail(frame, index, radius);

    context.beginPath();
    context.arc(point.x, point.y, radius, 0, 2 * Math.PI);
    if (point.state >= VISIBLE) {
      context.fill();
      context.strokeStyle = "#000b";
    }
    context.lineWidth = radius / 3;
    context.stroke();
  }

  drawTrail(frame, index, radius) {
    const { context } = this;
    context.beginPath();
    for (let earlier = frame; earlier >= Math.max(0, frame - TRAIL); earlier--) {
      const { x, y, state } = this.point(earlier, index);
      if (state < VISIBLE) break;
      context.lineTo(x, y);
    }
    context.lineWidth = radius / 1.8;
    context.stroke();
  }
}

/** A card: one clip, whose panels play in step. */
class Player {
  constructor(card) {
    this.layout = JSON.parse(card.dataset.layout);
    this.panels = [...card.querySelectorAll("canvas")].map((canvas) => new Panel(canvas, this.layout));
    [this.sheet, this.button, this.slider, this.counter] =
      ["img", "button", "input", "output"].map((name) => card.querySelector(name));
    this.onScreen = false;

    this.button.addEventListener("click", () => this.play(!this.playing));
    this.slider.addEventListener("input", () => {
      this.play(false);
      this.draw();
    });
    const panels = card.querySelector(".panels");
    panels.addEventListener("click", () =>
      document.fullscreenElement ? document.exitFullscreen() : panels.requestFullscreen());
    new IntersectionObserver((entries) => (this.onScreen = entries.at(-1).isIntersecting)).observe(panels);

    this.play(!matchMedia("(prefers-reduced-motion: reduce)").matches);
    this.slider.value = Math.floor(this.layout.frames / 2);
  }

  play(playing) {
    this.playing = playing;
    this.button.textContent = playing ? "Pause" : "Play";
  }

  advance() {
    if (!this.playing || !this.onScreen) return;
    this.slider.value = (this.slider.valueAsNumber + 1) % this.layout.frames;
    this.draw();
  }

  draw() {
    const frame = this.slider.valueAsNumber;
    this.panels.forEach((panel) => panel.draw(this.sheet, frame));
    this.counter.textContent = `${frame + 1} / ${this.layout.frames}`;
  }
}

addEventListener("load", () => {
  const players = [...document.querySelectorAll(".player")].map((card) => new Player(card));
  const drawAll = () => players.forEach((player) => player.draw());
  drawAll();
  document.getElementById("view").addEventListener("change", drawAll);
  setInterval(() => players.forEach((player) => player.advance()), 1000 / FRAMES_A_SECOND);
});
