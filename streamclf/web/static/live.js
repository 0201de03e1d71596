"use strict";
// What only a running service has: its state, the first steps, throughput and lag.

const POLL_MS = 1000;
const PATIENCE_MS = 3000; // A frozen service takes the connection, and never answers.
const EXAMPLE = { amount: 12.5, text: "claim your prize" };
const NOTICES = {
  compiling: "The service is compiling its model. That takes a minute or so, the first time on a machine; requests wait or get 503 meanwhile.",
  restoring: "The service is restoring its state.",
  starting: "This worker is restoring its state, or waiting for the broker, its group or the events topic; its log says which. The publish command creates a missing topic.",
  standby: "This worker is a standby. It takes over if an active worker fails, and until then shows the shards that it follows, if any.",
};

document.body.classList.add("serving");
const showThroughput = timePlot("throughput", "accent", 1);
const showLag = timePlot("lag", "amber", 2);
const base = location.origin + location.pathname; // `fetch` refuses credentials, which the page's URL may have.
const ask = (path, options) => fetch(new URL(path, base), options);
let connection = new AbortController(); // It is aborted whenever the service is found to be lost.
let latest;

const shellWord = (word) => (/^[\w.,:=/@-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
const command = (...words) => element("pre", {}, words.join(" "));

function firstSteps({ label, token, kafka }) {
  const http = { port: location.port || 80, ...(["localhost", "127.0.0.1"].includes(location.hostname) ? {} : { host: location.hostname }) };
  const settings = Object.entries(kafka ?? http).map(([key, value]) => `--set ${shellWord(`${kafka ? "kafka" : "http"}.${key}=${[value].flat()[0]}`)}`);
  const events = [{ ...EXAMPLE, [label]: "spam" }, { amount: 3, text: "lunch at one?", [label]: "ham" }];
  const authorisation = token ? ['-H "Authorization: Bearer $STREAMCLF_HTTP__TOKEN"'] : [];
  return [
    element("p", {}, `Send a file of your own, with the class of each row in “${label}”:`),
    command("streamclf publish events.csv", ...settings),
    element("p", {}, "Or post some JSON. The service learns from every event that has a label:"),
    command("curl", shellWord(new URL("events", base).href), ...authorisation, "-d", shellWord(JSON.stringify(events))),
    ...(token ? [note("Put the service's token in STREAMCLF_HTTP__TOKEN first.")] : []),
  ];
}

function exampleEvent(fields) {
  const values = fields.length ? fields.map(([name, isText]) => [name, isText ? "some words" : 0]) : Object.entries(EXAMPLE);
  return `{${values.map((pair) => pair.map((item) => JSON.stringify(item)).join(": ")).join(", ")}}`;
}

function showState(state, ...notices) {
  update(byId("status"), [new Text(state)]);
  byId("status").dataset.status = document.body.dataset.status = state;
  update(byId("notices"), notices);
}

// The header stays in sight when the alarms themselves have scrolled away.
function showAlarmCount(count) {
  update(byId("alarms"), count ? [new Text(count === 1 ? "1 alarm" : `${count} alarms`)] : []);
}

function showTiles({ metrics }, [, rate, lag] = []) {
  update(byId("tiles"), metrics ? [...tiles(metrics), tile("Events a second", whole(rate), `lag ${whole(lag)}`)] : []);
}

function showLive(view) {
  const { metrics, compiling, status, setup } = view;
  const state = compiling && status !== "stalled" ? "compiling" : status;
  const starting = setup.kafka && state === "restoring" && view.samples.every(([, rate]) => rate == null);
  const notice = NOTICES[starting ? "starting" : state];
  const fresh = metrics ? !metrics.events : compiling || starting;
  showState(state, ...(notice ? [banner("notice", notice)] : []));
  document.body.classList.toggle("blank", !metrics || !(metrics.events + metrics.rejected + metrics.learned + metrics.labels.early));
  update(byId("start"), fresh ? firstSteps(setup) : []);
  showTiles(view, view.samples.at(-1));
  showAlarmCount(metrics?.alarms.length);
  showPanels(view);
  showThroughput(view.samples);
  showLag(view.samples);
  byId("event").placeholder = exampleEvent(view.fields);
}

function showLost(cause) {
  const since = latest ? ` The figures below are from ${clock(latest.time)}.` : "";
  showState("unreachable", banner("alarm", element("strong", {}, "Connection lost: "), `${cause}.${since} This page keeps trying.`));
  if (latest) showTiles(latest.view);
  connection.abort();
  connection = new AbortController();
}

async function poll() {
  let cause = "the service does not answer";
  const view = await ask("dashboard.json", { signal: AbortSignal.timeout(PATIENCE_MS) })
    .then((response) => (response.ok ? response.json() : void (cause = `the answer was HTTP ${response.status}`)))
    .catch(() => null);
  setTimeout(poll, POLL_MS);
  if (!view) return showLost(cause);
  latest = { view, time: Date.now() / 1000 };
  showLive(view);
}

document.body.classList.add("blank");
poll();
