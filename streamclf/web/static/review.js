"use strict";
// The review page: one event at a time, a key for each class, and a key to take a label back.

const BATCH = 10; // The queue is asked again after so many, since each label changes what is uncertain.
const IDLE_MS = 2000;
const KEYS = [..."1234567890"];
const setup = JSON.parse(byId("data").textContent);
const base = location.origin + location.pathname; // `fetch` refuses credentials, which the page's URL may have.
const classes = [...setup.classes].sort(); // A class keeps its key for as long as the page is open.
const tenant = new URLSearchParams(location.search).get("tenant") ?? "";
const skipped = new Set();
const given = []; // The labels that can be taken back, oldest first.
let items = [];
let busy = null; // The action that is under way.
let trouble = false; // The notice is about the queue, and goes once that answers.

const nameOf = ({ id, tenant }) => JSON.stringify([id, tenant]);
const warn = (text) => update(byId("notices"), text ? [banner("warning", text)] : []);
// A number that JavaScript would round, such as a long account number, is shown as it was sent.
const exact = (key, value, context) => (Number.isInteger(value) && !Number.isSafeInteger(value) && context?.source) || value;

async function ask(path, body) {
  const request = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(new URL(path, base), request).catch(() => Promise.reject(new Error("The service does not answer.")));
  const answer = JSON.parse(await response.text(), exact);
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

function show() {
  const [item] = items;
  classes.push(...Object.keys(item?.proba ?? {}).filter((name) => !classes.includes(name)).sort());
  const field = ([name, value]) => [element("dt", {}, name), element("dd", {}, typeof value === "string" ? value : JSON.stringify(value))];
  const choice = (name, index) => element("button", { disabled: !item, value: index },
    ...(KEYS[index] ? [element("kbd", {}, KEYS[index])] : []), name,
    element("small", {}, item && Object.hasOwn(item.proba, name) ? percent(item.proba[name]) : ""));
  byId("name").textContent = item ? [item.id, item.tenant].filter(Boolean).join(" · ") : "";
  update(byId("fields"), [item ? element("dl", {}, ...Object.entries(item.event).flatMap(field)) : note("Nothing waits for a label. This page keeps looking.")]);
  update(byId("choices"), classes.map(choice));
  byId("skip").disabled = !item;
  byId("undo").disabled = !given.length;
}

async function fetchItems() {
  const query = new URLSearchParams({ limit: BATCH + skipped.size });
  if (setup.tenant && tenant) query.set("tenant", tenant);
  try {
    const found = await ask(`review?${query}`);
    if (trouble) warn();
    trouble = false;
    return found.filter((item) => !skipped.has(nameOf(item))).slice(0, BATCH);
  } catch (error) {
    trouble = true;
    warn(error.message);
    return [];
  }
}

// While an action is under way no key labels, or it could label an event that was never shown.
function act(action) {
  busy ??= (async () => {
    await action().catch((error) => warn(error.message));
    if (!items.length) items = await fetchItems();
    show();
    busy = null;
  })();
}

async function keepLooking() {
  if (!items.length && !busy && !document.hidden) {
    const found = await fetchItems();
    if (!items.length && !busy) items = found;
    if (!busy) show();
  }
  setTimeout(keepLooking, IDLE_MS);
}

const label = (name) => items.length && act(async () => {
  const [item] = items;
  const by = setup.labeller === setup.tenant ? item.tenant : byId("labeller").value.trim();
  const about = [[setup.labeller, by], [setup.tenant, item.tenant], [setup.id, item.id], [setup.label, name]];
  const { status } = await ask("labels?wait=true", Object.fromEntries(about.filter(([field, value]) => field && value)));
  if (!classes.includes(name)) classes.push(name);
  given.push({ item: items.shift(), by: (setup.labeller && by) || undefined });
  byId("last").textContent = `${item.id} is ${name} (${status}).`;
  warn();
});

const skip = () => items.length && act(async () => skipped.add(nameOf(items.shift())));

const takeBack = () => given.length && act(async () => {
  const { item, by } = given.at(-1);
  byId("last").textContent = `Taking back the label of ${item.id}…`;
  const { labels } = await ask("undo", { ids: [item.id], tenant: item.tenant, by }).finally(() => (byId("last").textContent = ""));
  given.pop();
  items.unshift(item);
  byId("last").textContent = labels ? `The label of ${item.id} is taken back.` : `${item.id} had no label to take back.`;
  warn();
});

const undo = () => Promise.resolve(busy).then(takeBack); // The label that is on its way is the one meant.

document.addEventListener("keydown", ({ key, target, repeat, ctrlKey, metaKey, altKey }) => {
  if (repeat || ctrlKey || metaKey || altKey) return;
  if (target.matches("input")) return void (key === "Escape" && target.blur());
  const name = classes[KEYS.indexOf(key)];
  if (name !== undefined) label(name);
  else if (key.toLowerCase() === "s") skip();
  else if (key.toLowerCase() === "u") undo();
});
byId("choices").addEventListener("click", ({ target }) => target.closest("button") && label(classes[target.closest("button").value]));
byId("skip").addEventListener("click", skip);
byId("undo").addEventListener("click", undo);
byId("other").addEventListener("submit", (event) => {
  event.preventDefault();
  const name = byId("class").value.trim();
  if (!name || busy || !items.length) return;
  label(name);
  byId("other").reset();
  byId("class").blur();
});
byId("labeller").addEventListener("change", ({ target }) => {
  localStorage.labeller = target.value;
  target.blur();
});
byId("tenant").addEventListener("change", ({ target }) => {
  location.search = target.value.trim() ? new URLSearchParams({ tenant: target.value.trim() }) : "";
});

byId("other").hidden = setup.closed;
byId("who").hidden = !setup.labeller || setup.labeller === setup.tenant;
byId("whose").hidden = !setup.tenant;
byId("labeller").value = localStorage.labeller ?? "";
byId("tenant").value = tenant;
keepLooking();
