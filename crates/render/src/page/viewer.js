"use strict";
const [view, search, count, details] = ["view", "search", "count", "details"].map(id => document.getElementById(id));
const svg = view.querySelector("svg"), scene = svg.querySelector(".scene");
const whole = { width: +svg.getAttribute("width"), height: +svg.getAttribute("height") };
svg.removeAttribute("viewBox");

const cards = new Map();
for (const element of svg.querySelectorAll(".card")) {
  const text = element.firstElementChild.textContent;
  cards.set(element.dataset.id, { element, text, lowered: text.toLowerCase(), users: new Set(), links: [] });
}
for (const card of cards.values()) {
  card.sources = new Set(card.element.dataset.sources.split(" ").filter(Boolean).map(id => cards.get(id)));
  card.sources.forEach(source => source.users.add(card));
}
for (const link of svg.querySelectorAll(".link")) {
  link.dataset.ends.split(" ").forEach(id => cards.get(id).links.push(link));
}
const functions = new Map();
for (const panel of scene.children) {
  functions.set(panel.querySelector("text").textContent, cards.get(panel.querySelector(".card")?.dataset.id));
}

// Pan and zoom.

let x = 0, y = 0, scale = 1;

function move(dx, dy) {
  x += dx;
  y += dy;
  scene.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
}

const fitting = () => Math.min(1, view.clientWidth / whole.width, view.clientHeight / whole.height);

function zoom(factor, aroundX = view.clientWidth / 2, aroundY = view.clientHeight / 2) {
  const change = Math.max(fitting() / 2, Math.min(4, scale * factor)) / scale;
  scale *= change;
  move((x - aroundX) * (change - 1), (y - aroundY) * (change - 1));
}

function fit() {
  scale = fitting();
  move((view.clientWidth - whole.width * scale) / 2 - x, (view.clientHeight - whole.height * scale) / 2 - y);
}

function reveal(card) {
  zoom(Math.max(1, 0.8 / scale));
  const title = card.element.querySelector(".title").getBoundingClientRect(), frame = view.getBoundingClientRect();
  move(frame.x + frame.width / 2 - title.x - title.width / 2, frame.y + frame.height / 2 - title.y);
  // Avoid empty space on one side while part of the drawing is cut off on the other.
  const slack = frame.width - whole.width * scale;
  move((slack > 0 ? slack / 2 : Math.max(slack, Math.min(0, x))) - x, 0);
}

function toTop() {
  scale = Math.max(0.8, Math.min(1, view.clientWidth / whole.width));
  move((view.clientWidth - whole.width * scale) / 2 - x, -y);
  if (whole.width * scale > view.clientWidth + 1 && cards.size) {
    const height = element => element.transform.baseVal[0].matrix.f;
    const main = [...scene.firstElementChild.lastElementChild.querySelectorAll(":scope > .card")];
    const first = main.reduce((best, next) => (height(next) < height(best) ? next : best), main[0]);
    if (first) reveal(cards.get(first.dataset.id));
    move(0, -y);
  }
}

// Selection and search.

function mark(name, elements) {
  svg.querySelectorAll(`.${name}`).forEach(element => element.classList.remove(name));
  elements.forEach(element => element.classList.add(name));
}

function add(tag, text) {
  return details.appendChild(Object.assign(document.createElement(tag), { textContent: text }));
}

function listCards(heading, others) {
  if (others.length) add("h3", heading);
  for (const other of others) {
    const [title, label, name] = other.text.split("\n");
    add("button", label === "name" ? `${title} ${name.trim()}` : title).onclick = () => visit(other);
  }
}

function choose(card) {
  const neighbours = card ? [...card.sources, ...card.users].map(other => other.element) : [];
  mark("chosen", card ? [card.element] : []);
  mark("related", card ? [...neighbours, ...card.links] : []);
  details.hidden = !card;
  details.replaceChildren();
  if (!card) return;
  const [title, ...lines] = card.text.split("\n");
  add("h2", title);
  lines.forEach(line => add(line.startsWith(" ") ? "p" : "h3", line.trim()));
  listCards("its function", [functions.get(`function ${title}`)].filter(Boolean));
  listCards("takes from", [...card.sources]);
  listCards("used by", [...card.users]);
}

function visit(card) {
  choose(card);
  reveal(card);
}

let found = [], current = 0;

function step(by) {
  current = (current + by + found.length) % found.length || 0;
  count.value = found.length ? `${current + 1} of ${found.length}` : search.value.trim() && "not found";
  if (found.length) visit(found[current]);
}

// Matches are ranked: the operator's name first, then an output's name, then any other mention.
search.oninput = () => {
  const query = search.value.trim().toLowerCase();
  const rank = ({ lowered }) => (lowered.split("\n", 1)[0] === query ? 0 : lowered.split("\noutputs\n").pop().includes(query) ? 1 : 2);
  found = query ? [...cards.values()].filter(card => card.lowered.includes(query)) : [];
  found.sort((a, b) => rank(a) - rank(b));
  mark("found", found.map(card => card.element));
  current = 0;
  step(0);
};

// Mouse, touch and keyboard events.

const pointers = new Map();
let travelled = 0;

view.onpointerdown = event => {
  pointers.set(event.pointerId, event);
  travelled = 0;
};
onpointerup = onpointercancel = event => pointers.delete(event.pointerId);
onpointermove = event => {
  const last = pointers.get(event.pointerId);
  if (!last) return;
  if (!event.buttons) return void pointers.delete(event.pointerId);
  const other = [...pointers.values()].find(pointer => pointer !== last);
  const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);
  if (other) zoom(distance(event, other) / (distance(last, other) || 1), other.x, other.y - view.offsetTop);
  else move(event.x - last.x, event.y - last.y);
  travelled += distance(event, last);
  pointers.set(event.pointerId, event);
};
view.onclick = event => {
  if (travelled < 5) choose(cards.get(event.target.closest(".card")?.dataset.id));
};
view.addEventListener("wheel", event => {
  event.preventDefault();
  const unit = event.deltaMode ? 30 : 1;
  if (event.ctrlKey || event.metaKey) {
    zoom(2 ** Math.max(-0.4, Math.min(0.4, -event.deltaY * unit / 100)), event.x, event.y - view.offsetTop);
  } else {
    move(-event.deltaX * unit, -event.deltaY * unit);
  }
}, { passive: false });

const actions = { in: () => zoom(1.4), out: () => zoom(1 / 1.4), fit, top: toTop };
Object.entries(actions).forEach(([id, action]) => (document.getElementById(id).onclick = action));
const keys = {
  "/": () => search.select(),
  "+": actions.in, "=": actions.in, "-": actions.out, 0: fit, Home: toTop,
  ArrowUp: () => move(0, 80), ArrowDown: () => move(0, -80), ArrowLeft: () => move(80, 0), ArrowRight: () => move(-80, 0),
  PageUp: () => move(0, view.clientHeight * 0.9), PageDown: () => move(0, -view.clientHeight * 0.9),
};
onkeydown = event => {
  if (event.key === "Escape") {
    choose();
  } else if (event.target === search) {
    if (event.key === "Enter") step(event.shiftKey ? -1 : 1);
  } else if (keys[event.key] && !event.ctrlKey && !event.metaKey && !event.altKey) {
    event.preventDefault();
    keys[event.key]();
  }
};

// A notebook may give the page its size only after this script has run.
new ResizeObserver((_, observer) => {
  if (!view.clientWidth) return;
  observer.disconnect();
  toTop();
}).observe(view);
