"use strict";
const $ = (id) => document.getElementById(id);
const detail = $("detail");
const links = [...$("grid").querySelectorAll("a")];
const rows = [...$("grid").querySelectorAll("tbody tr:not(.heading)")];
const outcomes = [...$("outcomes").children];
let current = null;

function select(link) {
  if (link === current) return;
  current?.removeAttribute("aria-current");
  current?.setAttribute("tabindex", "-1");
  current = link;
  // The markup was escaped when the report was written; this only wakes it.
  detail.innerHTML = link ? $(`of-${link.hash.slice(1)}`).textContent : "";
  detail.scrollTop = 0;
  link?.setAttribute("aria-current", "true");
  link?.setAttribute("tabindex", "0");
}

function go(link) {
  if (!link) return;
  select(link);
  history.replaceState(null, "", link.hash);
  link.focus();
}

function follow() {
  select(links.find((link) => link.hash === location.hash) ?? current ?? worst());
  current?.scrollIntoView({ block: "nearest" });
}

function worst() {
  const shown = links.filter((link) => !link.hidden);
  const row = shown.filter((link) => link.closest("tr") === shown[0].closest("tr"));
  const rank = (link) => outcomes.findIndex((button) => button.value === link.dataset.outcome);
  return row.sort((a, b) => rank(a) - rank(b))[0] ?? null;
}

function filter() {
  const words = $("search").value.toLowerCase().split(/\s+/);
  const wanted = outcomes.filter((button) => button.ariaPressed === "true").map((b) => b.value);
  const [harness, source] = [$("harness").value, $("source").value];
  for (const link of links) {
    const [row, facts] = [link.closest("tr"), link.dataset];
    const name = `${row.parentNode.dataset.words} ${row.cells[0].firstChild.textContent}`;
    const text = `${name} ${facts.harness} ${facts.words} ${link.textContent}`.toLowerCase();
    link.hidden = !(
      words.every((word) => text.includes(word)) &&
      (!wanted.length || wanted.includes(facts.outcome)) &&
      (!harness || facts.harness === harness) &&
      facts.source.includes(source)
    );
  }
  for (const part of [...rows, ...$("grid").querySelectorAll("tbody")]) {
    part.hidden = !part.querySelector("a:not([hidden])");
  }
  if (!current || current.hidden) select(worst());
  $("none").hidden = current !== null;
}

function neighbour(down, across) {
  const shown = rows.filter((row) => !row.hidden);
  const row = shown[shown.indexOf(current.closest("tr")) + down];
  const distance = (link) => link.parentNode.cellIndex - current.parentNode.cellIndex;
  return [...(row?.querySelectorAll("a:not([hidden])") ?? [])]
    .filter((link) => !across || distance(link) * across > 0)
    .sort((a, b) => Math.abs(distance(a)) - Math.abs(distance(b)))[0];
}

function step(down) {
  const stops = [...detail.querySelectorAll("summary")].filter((stop) => stop.checkVisibility());
  const next = stops[stops.indexOf(document.activeElement) + down];
  next?.focus();
  return next !== undefined;
}

const MOVES = {
  ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1],
  k: [-1, 0], j: [1, 0], h: [0, -1], l: [0, 1],
};

function press({ key, target }) {
  const move = MOVES[key];
  if (key === "Escape") go(current);
  else if (target === $("search")) return ["Enter", "ArrowDown"].includes(key) && (go(current), true);
  else if (key === "/") $("search").select();
  else if (target.matches("select") || !current) return false;
  else if (detail.contains(target)) return Boolean(move?.[0]) && step(move[0]);
  else if (move) go(neighbour(...move) ?? current);
  else if (key === "Enter" && !target.matches("button")) detail.focus();
  else return false;
  return true;
}

// Indents compact JSON without parsing it, which would round its large numbers.
function indent(json) {
  let depth = 0;
  const line = () => `\n${"  ".repeat(Math.min(depth, 20))}`;
  return json.replace(/"(?:[^"\\]|\\.)*"|\{\}|\[\]|[{}[\],:]/g, (token) => {
    if (token === "{" || token === "[") return (depth++, token + line());
    if (token === "}" || token === "]") return (depth--, line() + token);
    return token === "," ? token + line() : token === ":" ? ": " : token;
  });
}

document.addEventListener("keydown", (event) => {
  if (!(event.ctrlKey || event.metaKey || event.altKey) && press(event)) event.preventDefault();
});
$("filters").addEventListener("input", filter);
$("outcomes").addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button) button.ariaPressed = String(button.ariaPressed !== "true");
  filter();
});
$("grid").addEventListener("click", (event) => {
  const place = event.target.closest("td") ?? event.target.closest("tr");
  event.preventDefault();
  go(place?.querySelector("a:not([hidden])"));
});
detail.addEventListener("click", ({ target }) => {
  const call = target.closest(".attempt")?.querySelector(`[data-call="${target.dataset.cite}"]`);
  if (!call) return;
  call.open = true;
  call.firstElementChild.focus();
});
detail.addEventListener("toggle", ({ target }) => {
  for (const record of target.querySelectorAll(":scope > figure > [data-json]")) {
    record.textContent = indent(record.textContent);
    delete record.dataset.json;
  }
}, true);
addEventListener("hashchange", follow);
follow();
