// Polling. Each kind of data has its own loop, so that a slow fleet does not hold up the rest.

const POLL_MS = 1000;
const TIMEOUT_MS = 5000;

// Totals of different processes can't be compared, and a load balancer may answer with any of them.
const processes = new Map(); // by Started: {polls, fleet, seen}
let current; // the one that answered last
let failure = "";
const hotKeys = new Map(); // by cache

function processOf({ Started }) {
  for (const [started, p] of processes) if (p !== current && performance.now() - p.seen > WINDOW / 1e6) processes.delete(started);
  if (!processes.has(Started)) processes.set(Started, { polls: [], fleet: {} });
  return Object.assign(processes.get(Started), { seen: performance.now() });
}

function chosenCache() {
  const name = new URLSearchParams(location.hash.slice(1)).get("cache");
  const caches = current?.polls.at(-1).Caches;
  if (!caches) return undefined;
  const busiest = caches.reduce((a, b) => (countsOf([b]).reads > countsOf([a]).reads ? b : a), caches[0]);
  if (busiest && countsOf([busiest]).reads > 0) current.firstChoice ??= busiest.Name; // and stays so, or the page would jump about
  return caches.find((c) => c.Name === name) ?? caches.find((c) => c.Name === current.firstChoice) ?? busiest;
}

function render() {
  const show = (selector, children) => patch(document.querySelector(selector), children.filter(Boolean));
  document.body.classList.toggle("frozen", Boolean(failure));
  show("#notices", [
    failure && notice("bad", "The service does not answer.", `${failure}. Trying again every second.`),
    processes.size > 1 && notice("plain", "More than one process has answered here.", "The service restarted, or is behind a load balancer: then open one instance's own address."),
    ...(current ? notices(current.polls) : []),
  ]);
  if (!current) return;

  const stats = current.polls.at(-1);
  const series = new Series(current.polls);
  document.title = `${stats.Namespace} · Levee`;
  show("#identity", identity(stats, !failure));
  show("main", [
    tiles(series),
    endsCard(series),
    el("div.thirds", gateCard(stats), redisCard(stats), invalidationsCard(stats)),
    cachesCard(current.polls, chosenCache()),
    fleetCard(stats, current.fleet),
  ]);
}

async function ask(query) {
  const url = new URL(location.origin + location.pathname + location.search); // fetch refuses one with a password
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
  const response = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  return response.json();
}

async function pollStats() {
  try {
    const stats = await ask({ data: "stats" });
    stats.Caches ??= [];
    current = processOf(stats);
    current.polls = [...current.polls.filter((old) => stats.At - old.At <= WINDOW + SECOND), stats];
    failure = "";
  } catch (error) {
    failure = error.message;
  }
}

async function pollFleet() {
  if (!current) return;
  try {
    const answer = await ask({ data: "fleet" });
    const { fleet } = processOf(answer);
    if (answer.At !== fleet.now?.At) [fleet.before, fleet.now] = [fleet.now, answer];
  } catch (error) {
    current.fleet = { now: { Error: error.message, Members: [] } };
  }
}

async function pollHotKeys() {
  const cache = chosenCache()?.Name;
  if (cache) hotKeys.set(cache, await ask({ data: "keys", cache }).catch(() => undefined));
}

async function run(poll) {
  await poll();
  render();
}

async function repeat(poll) {
  for (;;) {
    if (!document.hidden) await run(poll);
    await new Promise((wake) => setTimeout(wake, POLL_MS));
  }
}

addEventListener("hashchange", () => {
  render();
  run(pollHotKeys);
});
await run(pollStats);
setTimeout(repeat, POLL_MS, pollStats);
repeat(pollFleet);
repeat(pollHotKeys);
