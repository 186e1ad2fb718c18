// The tree and its timeline. Only the lines in sight exist as elements, so that their number does not matter.

const LINE_HEIGHT = 28; // As in page.css.
const SPARE_LINES = 10;
const INDENT = 14;
const DEEPEST_INDENT = 12;
const TICK_WIDTH = 64;
const MARKS = { succeeded: "✓", failed: "✕", timeout: "✕", canceled: "⊘", skipped: "–", pending: "○", running: "●", paused: "‖", interrupted: "!" };
const TROUBLES = new Set(["failed", "timeout", "canceled", "interrupted", "paused"]);
const ONLY = {
  all: () => true,
  problems: (line) => line.attempts.some((attempt) => TROUBLES.has(attempt.state)),
  critical: (line) => line.critical,
};

const tree = byId("tree");
const folded = new Set();
let shown = lines;
let selected = lines[run.first];
let only = "all";
let zoom = null;

function searchText(line) {
  if (line.searchText) return line.searchText;
  const failures = [line, ...line.attempts].flatMap((each) => Object.values(each.failure ?? {}));
  const texts = (line.texts ?? []).map((each) => each.text);
  const parts = [line.name, line.title, line.about, inWords(line.state), ...(line.tags ?? []), ...failures, ...texts, ...(line.facts ?? []).flat()];
  return (line.searchText = parts.join("\n").toLowerCase());
}

// The lines that pass the filter, with those above them, less what is folded away.
function choose() {
  const words = byId("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  const found = lines.filter((line) => ONLY[only](line) && words.every((word) => searchText(line).includes(word)));
  const kept = new Set();
  for (let line of found) for (; line && !kept.has(line); line = lines[line.parent]) kept.add(line);
  const inSight = new Set();
  for (const line of lines) {
    const above = lines[line.parent];
    if (kept.has(line) && (!above || (inSight.has(above) && !folded.has(above)))) inSight.add(line);
  }
  shown = [...inSight];
  const foundSteps = found.filter((line) => line.step);
  const isFiltered = words.length || only !== "all";
  byId("found").textContent = isFiltered ? `${number(foundSteps.length)} of ${count(steps.length, "step")}` : "";
  byId("fold").textContent = folded.size ? "Expand" : "Collapse";
  byId("lines").style.height = `${shown.length * LINE_HEIGHT}px`;
  return foundSteps[0] ?? found[0];
}

const range = () => zoom ?? [0, Math.max(run.length, 0.001)];

function placed(element, start, end) {
  const [from, to] = range();
  if (end < from || start > to) return null;
  const percent = (time) => (100 * (Math.min(Math.max(time, from), to) - from)) / (to - from);
  element.style.left = `${percent(start)}%`;
  if (end > start) element.style.width = `${percent(end) - percent(start)}%`;
  return element;
}

const resumeMarks = () => run.resumes.map(({ at, idle }) => {
  const mark = make("i", "resume");
  mark.title = `Resumed ${duration(idle)} later`;
  return placed(mark, at, at);
});

function drawAxis() {
  const [from, to] = range();
  const width = byId("ticks").clientWidth;
  const least = ((to - from) * TICK_WIDTH) / Math.max(width, TICK_WIDTH);
  const [unit, name] = [[3600, "h"], [60, "min"], [0.5, "s"], [0, "ms"]].find(([size]) => least >= size);
  const seconds = { s: 1, ms: 0.001 }[name] ?? unit;
  const power = 10 ** Math.floor(Math.log10(least / seconds));
  const step = [1, 2, 5, 10].map((times) => times * power * seconds).find((size) => size >= least);
  const pixels = (time) => (width * (time - from)) / (to - from);
  const first = Math.ceil(from / step) * step;
  const ticks = [];
  for (let time = first; pixels(time) < width - TICK_WIDTH / 2; time += step) {
    ticks.push(placed(make("span", "tick", `${+(time / seconds).toFixed(4)} ${name}`), time, time));
  }
  byId("ticks").replaceChildren(...ticks.filter(Boolean));
  tree.style.setProperty("--tick", `${pixels(from + step)}px`);
  tree.style.setProperty("--first-tick", `${pixels(first)}px`);
  drawLoad(width);
}

// How many steps were at work, across the whole timeline, and when any failed. It is all that a long list cannot show.
function drawLoad(width) {
  const [from, to] = range();
  const corners = [];
  let next = 0;
  for (let pixel = 0; pixel < width; pixel++) {
    const [start, end] = [pixel, pixel + 1].map((x) => from + ((to - from) * x) / width);
    while (loads[next]?.time <= start) next++;
    let most = loads[next - 1]?.load ?? 0;
    for (; loads[next]?.time < end; next++) most = Math.max(most, loads[next].load);
    const top = `${100 - (100 * most) / (peak || 1)}%`;
    corners.push(`${pixel}px ${top}`, `${pixel + 1}px ${top}`);
  }
  const area = make("i", "area");
  area.style.clipPath = `polygon(0 100%, ${corners.join()}, 100% 100%)`;
  const failed = steps.flatMap((step) => step.attempts).filter(({ state }) => state === "failed" || state === "timeout");
  const onePerPixel = new Map(failed.map(({ end }) => [Math.floor((width * (end - from)) / (to - from)), end]));
  const faults = [...onePerPixel.values()].map((time) => placed(make("i", "fault"), time, time));
  byId("load").replaceChildren(area, ...[...resumeMarks(), ...faults].filter(Boolean));
}

function barsOf(line) {
  return line.attempts.filter((attempt) => attempt.state !== "skipped").flatMap(({ start, end, state, critical, waits }) => [
    placed(make("i", `bar ${state}${critical ? " critical" : ""}${line.step ? "" : " operator"}`), start, end),
    ...(waits ?? []).map(([from, to]) => placed(make("i", "bar wait"), from, to)),
  ]);
}

function drawLine(line, position) {
  const tags = [
    line.cleanup && "finally",
    ...(line.tags ?? []),
    line.step && line.attempts.length > 1 && `${line.attempts.length} tries`,
    line.verified && "verified",
    line.cost && dollars(line.cost),
    ["pending", "skipped"].includes(line.state) && inWords(line.state),
  ];
  const what = make(
    "span", "what",
    make("span", "twist"),
    make("span", "mark", MARKS[line.state]),
    make("span", "name", line.name),
    line.title && make("code", "", line.title.replace(/^executor\./, "")),
    make("span", "about", line.about),
    tags.filter(Boolean).map((tag) => make("span", "tag", tag)),
  );
  what.style.paddingLeft = `${Math.min(line.depth, DEEPEST_INDENT) * INDENT}px`;
  const took = line.ran ? duration(line.took) : "";
  const element = make("div", `line ${line.state}`, what, make("span", "took", took), make("span", "track", resumeMarks(), barsOf(line)));
  element.style.top = `${position * LINE_HEIGHT}px`;
  return Object.assign(element, {
    line,
    id: `line-${line.index}`,
    role: "treeitem",
    ariaLabel: [line.name, line.title, inWords(line.state), took, line.critical && "critical path"].filter(Boolean).join(", "),
    ariaLevel: line.depth + 1,
    ariaPosInSet: line.place,
    ariaSetSize: lines[line.parent]?.size ?? 1,
    ariaSelected: line === selected,
    ariaExpanded: line.size ? !folded.has(line) : null,
  });
}

function draw() {
  const first = Math.max(Math.floor(tree.scrollTop / LINE_HEIGHT) - SPARE_LINES, 0);
  const last = first + Math.ceil(tree.clientHeight / LINE_HEIGHT) + 2 * SPARE_LINES;
  byId("lines").replaceChildren(...shown.slice(first, last).map((line, offset) => drawLine(line, first + offset)));
  tree.setAttribute("aria-activedescendant", `line-${selected.index}`);
}

function select(line) {
  if (line) {
    selected = line;
    const top = shown.indexOf(line) * LINE_HEIGHT;
    tree.scrollTop = Math.min(Math.max(tree.scrollTop, top + LINE_HEIGHT - tree.clientHeight), top);
    showDetails(line, goTo);
  }
  draw();
}

function goTo(line) {
  byId("filter").value = "";
  selected = line;
  showOnly("all");
  tree.scrollTop = (shown.indexOf(line) - Math.floor(linesInSight() / 2)) * LINE_HEIGHT;
  draw();
  tree.focus({ preventScroll: true });
}

function refilter() {
  folded.clear();
  const firstFound = choose();
  const isFiltered = byId("found").textContent;
  select(shown.includes(selected) && (selected.step || !isFiltered) ? selected : firstFound);
}

function showOnly(choice) {
  only = choice;
  for (const button of document.querySelectorAll("[data-only]")) button.ariaPressed = button.dataset.only === only;
  refilter();
}

function toggle(line) {
  if (!folded.delete(line) && line.size) folded.add(line);
  choose();
  select(line);
}

function toggleAll() {
  if (folded.size) folded.clear();
  else for (const line of lines) if (line.depth && line.size) folded.add(line);
  choose();
  while (folded.size && selected.depth > 1) selected = lines[selected.parent];
  select(selected);
}

function toggleZoom() {
  const [start, end] = [selected.attempts[0]?.start, selected.attempts.at(-1)?.end];
  const margin = Math.max((end - start) / 20, 0.0001);
  zoom = zoom || !selected.ran ? null : [Math.max(start - margin, 0), end + margin];
  byId("zoom").ariaPressed = Boolean(zoom);
  drawAxis();
  draw();
}

const move = (by) => select(shown[Math.min(Math.max(shown.indexOf(selected) + by, 0), shown.length - 1)]);
const linesInSight = () => Math.floor(tree.clientHeight / LINE_HEIGHT);
const KEYS = {
  ArrowDown: () => move(1),
  ArrowUp: () => move(-1),
  PageDown: () => move(linesInSight()),
  PageUp: () => move(-linesInSight()),
  Home: () => move(-Infinity),
  End: () => move(Infinity),
  ArrowLeft: () => (selected.size && !folded.has(selected) ? toggle(selected) : select(lines[selected.parent])),
  ArrowRight: () => (folded.has(selected) ? toggle(selected) : selected.size && move(1)),
  Enter: () => toggle(selected),
  z: toggleZoom,
};

tree.onkeydown = (event) => {
  if (!KEYS[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  KEYS[event.key]();
};
tree.onclick = ({ target }) => {
  const line = target.closest(".line")?.line;
  if (line) (target.matches(".twist") ? toggle : select)(line);
};
document.onkeydown = (event) => {
  const inFilter = event.target === byId("filter");
  if (inFilter ? !["Enter", "ArrowDown"].includes(event.key) : event.key !== "/") return;
  event.preventDefault();
  (inFilter ? tree : byId("filter")).focus();
};
tree.onscroll = draw;
byId("filter").oninput = refilter;
byId("fold").onclick = toggleAll;
byId("zoom").onclick = toggleZoom;
for (const button of document.querySelectorAll("[data-only]")) button.onclick = () => showOnly(button.dataset.only);
new ResizeObserver(() => {
  drawAxis();
  draw();
}).observe(tree);
drawAxis();
goTo(selected);
