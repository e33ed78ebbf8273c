"use strict";

// A question can be answered once it has been on screen, and playing, for this long. No double click is slower.
const WATCH_MS = 1000;
const TICK_MS = 100;
const SLOW_RATE = 0.5;
const STACKING_GAIN = 1.3;

const byId = (id) => document.getElementById(id);

// The study's words are only ever set as text, never as markup.
function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const playsH264 = element("video").canPlayType('video/mp4; codecs="avc1.64001F"') !== "";
const address = (view) => view.url + (view.kind === "video" && !playsH264 ? "?variant=webm" : "");

// Shows a question's views, and knows whether they have been watched.
class Player {
  constructor({ onLoaded, onWatched, onFault }) {
    Object.assign(this, { onLoaded, onWatched, onFault, videos: [], pictures: [], replays: 0 });
    // A phone that blocks autoplay lifts the block for each element that was once started by hand.
    this.pool = [];
    this.show([]);
    setInterval(() => this.tick(), TICK_MS);
    byId("start").onclick = () => this.play();
    byId("play").onclick = () => this.toggle();
    byId("replay").onclick = () => this.replay();
    byId("slow").onclick = () => this.toggleSlow();
  }

  get watched() {
    return this.elapsed >= WATCH_MS && !this.broken;
  }

  // `names` are pairs of words by which the question's scales call the two sides.
  show(sides, names = []) {
    for (const video of this.videos) {
      video.removeAttribute("src");
      video.load();
    }
    Object.assign(this, { names, videos: [], pictures: [], times: [], elapsed: 0, loaded: false, slow: false, broken: false });
    const figures = sides.map((views) => {
      const box = element("div", { className: "views" }, ...views.map((view) => this.node(view)));
      return element("figure", {}, element("figcaption"), box);
    });
    byId("stage").replaceChildren(...figures);
    byId("controls").hidden = !sides.flat().some((view) => view.moving);
    byId("play").hidden = !this.videos.length;
    byId("slow").setAttribute("aria-pressed", "false");
    this.play();
    this.tick();
  }

  node(view) {
    let node;
    if (view.kind === "video") {
      node = this.pool[this.videos.length] ??= element("video", { muted: true, loop: true, playsInline: true, preload: "auto" });
      this.videos.push(node);
    } else {
      node = element("img", { alt: "" });
      this.pictures.push({ node, view });
    }
    node.onerror = () => {
      if (!node.isConnected) return;
      this.broken = true;
      this.onFault();
    };
    node.src = address(view);
    return node;
  }

  play() {
    // A refusal leaves the video paused, which the next tick sees.
    for (const video of this.videos) video.play()?.catch(() => {});
  }

  toggle() {
    if (this.videos.some((video) => video.paused)) this.play();
    else for (const video of this.videos) video.pause();
  }

  replay() {
    for (const video of this.videos) video.currentTime = 0;
    // An animated picture starts again only under a new address.
    for (const { node, view } of this.pictures) {
      if (view.moving) node.src = `${view.url}?variant=${this.slow ? "slow" : "usual"}&replay=${++this.replays}`;
    }
    this.play();
  }

  toggleSlow() {
    this.slow = !this.slow;
    byId("slow").setAttribute("aria-pressed", String(this.slow));
    for (const video of this.videos) video.playbackRate = this.slow ? SLOW_RATE : 1;
    this.replay();
  }

  tick() {
    const { videos, pictures } = this;
    const asking = videos.length + pictures.length > 0 && !this.broken;
    const paused = videos.some((video) => video.paused);
    const ready = videos.every((video) => video.readyState >= video.HAVE_CURRENT_DATA) && pictures.every(({ node }) => node.naturalWidth);
    if (asking && ready && !this.loaded) {
      this.loaded = true;
      this.onLoaded();
      for (const video of videos) if (video.currentTime) video.currentTime = 0; // Those that came first ran unseen.
    } else if (asking && this.loaded && !this.watched && !document.hidden) {
      if (!paused && videos.every((video, at) => !video.seeking && video.currentTime !== this.times[at])) this.elapsed += TICK_MS;
      if (this.watched) this.onWatched();
    }
    this.times = videos.map((video) => video.currentTime);
    byId("blocked").hidden = !(asking && paused && !this.watched);
    byId("loading").hidden = !(asking && !paused && !this.loaded);
    const word = paused ? "Play" : "Pause";
    if (byId("play").firstChild.textContent !== word) byId("play").firstChild.textContent = word;
  }

  // Lay the views out as large as they go. A pair stays side by side unless stacking it gains much,
  // and always if the study's own words name the sides.
  arrange() {
    const boxes = [...byId("stage").querySelectorAll(".views")];
    const smallest = (stacked) => {
      this.stacked = byId("stage").classList.toggle("stacked", stacked);
      return Math.min(...boxes.map(arrangeViews));
    };
    const gain = boxes.length > 1 && this.loaded && !this.names.length ? smallest(true) / smallest(false) : 0;
    smallest(gain > STACKING_GAIN);
    if (boxes.length > 1) boxes.forEach((box, side) => (box.previousSibling.textContent = this.caption(side)));
  }

  caption(side) {
    return [...new Set(this.names.map((pair) => pair[side]))].join(" / ") || this.sided(["Left", "Right"][side]);
  }

  // The page's own words for the two sides, as they are laid out now.
  sided(text) {
    const words = { Left: "Top", Right: "Bottom", left: "top", right: "bottom" };
    return this.stacked ? text.replace(/left|right/gi, (word) => words[word]) : text;
  }
}

// Put as many of an item's views side by side as makes them largest. Returns their height.
function arrangeViews(box) {
  const [first] = box.children;
  const count = box.children.length;
  const aspect = (first.videoWidth ?? first.naturalWidth) / (first.videoHeight ?? first.naturalHeight) || 1;
  const heights = Array.from({ length: count }, (_, at) =>
    Math.min(box.clientWidth / (at + 1) / aspect, box.clientHeight / Math.ceil(count / (at + 1))),
  );
  box.style.setProperty("--across", heights.indexOf(Math.max(...heights)) + 1);
  return Math.max(...heights);
}
