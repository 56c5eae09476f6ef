// The parts of the page that are about the whole instance, and its fleet.

const STATE_TONES = { trusted: "good", alone: "plain", joining: "warn", "cut off": "bad", closed: "bad" };
const statePill = (state) => pill(STATE_TONES[state], state);

function identity(stats, live) {
  const named = (name, value) => value && el("span.named", el("span", name), el("code", value));
  return [
    el("div.names", named("Namespace", stats.Namespace), named("Instance", stats.Instance)),
    live ? statePill(stats.State) : pill("bad", "no answer"),
  ];
}

const notice = (tone, title, text) => el(`p.notice.${tone}`, el("strong", title), " ", text);

function notices(polls) {
  const stats = polls.at(-1);
  const inCaches = (test) => stats.Caches.filter(test).map((cache) => cache.Name).join(", ");
  const broken = inCaches((cache) => cache.BreakerOpen);
  const forgetful = inCaches(forgotten);
  return [
    stats.State === "cut off" &&
      notice("bad", "Cut off from Redis.", "Reads go on through the gate, and may be up to MaxLag behind. Writes can't be confirmed."),
    stats.State === "closed" && notice("bad", "The client is closed.", "Its reads and writes fail."),
    broken && notice("bad", `Loads keep failing in ${broken}.`, "The breaker refuses them until the loader recovers."),
    stats.Gate.Refused > polls[0].Gate.Refused &&
      notice("warn", `The gate refused ${plural(stats.Gate.Refused - polls[0].Gate.Refused, "key")} in the last minute.`, "It does so to protect the database."),
    forgetful && notice("warn", `Rows changed with no invalidation in ${forgetful}.`, "The log names the keys."),
  ];
}

function tiles(series) {
  const tile = (id, title, figure, unit, note, color, value) =>
    el("section.card.tile", { id }, el("h2", title), el("p.figure", el("b", figure), el("span", unit)), el("p.aside", note),
      sparkline(series.steps, color, value));
  const reads = series.lately("reads");
  const queries = series.lately("queries");
  return el("div.tiles",
    tile("reads", "Reads", count(series.rate.reads), "a second", `${count(series.total.reads)} since start`, "redis", (s) => s.reads),
    tile("queries", "Database queries", count(series.rate.queries), "a second", `${count(series.total.queries)} since start`, "database", (s) => s.queries),
    tile("saved", "Queries saved", percent(savedShare(reads)), reads.reads > 0 && reads.period, `${count(savedQueries(series.total))} since start`, "memory", savedShare),
    tile("latency", "Load latency", duration(quantile(queries, 0.99)), queries.queries > 0 && "p99",
      queries.queries ? `median ${duration(quantile(queries, 0.5))}, ${queries.period}` : "no queries yet", "filter", (s) => quantile(s, 0.99)));
}

const endsCard = (series) =>
  card("ends", "Where reads end", "keys a second, all caches of this instance", el("div.split", endsChart(series), endsTable(series)));

const gateCard = ({ Gate: gate }) =>
  card("gate", "Gate", `${count(gate.Running)} of ${count(gate.MaxLoads)} queries running`,
    meter(gate.Running / gate.MaxLoads, "database"),
    facts(
      ["Keys queued", count(gate.Queued)],
      ["Keys refused", count(gate.Refused), gate.Refused && "warn"],
      ["Queries timed out", count(gate.TimedOut), gate.TimedOut && "warn"]));

function redisCard({ Redis: shards, State: state }) {
  if (!shards) return card("redis", "Redis", "", empty(state === "alone" ? "None: this client serves a single process" : "No primary found yet"));
  const status = (shard) => (shard.InUse ? pill("good", "in use") : shard.Error ? pill("bad", "out of reach") : pill("warn", "settling"));
  return card("redis", "Redis", `${shards.filter((shard) => shard.InUse).length} of ${shards.length} in use`,
    el("ul.shards", shards.toSorted((a, b) => a.InUse - b.InUse).map((shard) =>
      el("li", el("code", shard.Addr || "primary"), status(shard), shard.Error && el("p.aside", shard.Error)))));
}

function invalidationsCard(stats) {
  const missed = sum(stats.Caches, forgotten);
  return card("invalidations", "Invalidations", "",
    facts(
      ["Announced", count(stats.Invalidations)],
      ["Returned unconfirmed", count(stats.Unconfirmed), stats.Unconfirmed && "warn"],
      ["Pending now", count(stats.Pending), stats.Pending && "bad"],
      ["Forgotten", count(missed), missed && "warn"]));
}

// fleetCard takes the last two answers, of which either may be missing.
function fleetCard(stats, { now, before }) {
  const only = (body) => card("fleet", "Fleet", "", body);
  if (stats.State === "alone") return only(empty("Without Redis there is no fleet"));
  if (!now) return only(empty("Asking the fleet…"));
  if (now.Error) return only(empty(["The fleet can't be asked", el("code", now.Error)]));
  if (!now.Members.length) return only(empty("No instance has joined yet"));

  // A write waits for every member, so one that is silent is slower than any that answers.
  const lag = (m) => (m.Answered ? m.Lag : Number.MAX_VALUE);
  const slowest = now.Members.length > 1 && now.Members.reduce((a, b) => (lag(b) > lag(a) ? b : a));
  const longest = Math.max(...now.Members.map((m) => m.Lag));
  const rate = (m, name) => {
    const old = before?.Members.find((o) => o.Instance === m.Instance && o.Answered);
    return old && m.Answered ? ((m[name] - old[name]) * SECOND) / (now.At - before.At) : NaN;
  };
  const member = (m) =>
    el(m === slowest ? "li.slowest" : "li",
      el("div.heading", el("code", m.Instance), m.Answered ? statePill(m.State) : pill("bad", "silent")),
      el("p.aside", { title: m.Host }, m.Answered ? [m.Self && el("b", "this one · "), `pid ${m.PID} · ${m.Host}`] : "No answer within a second"),
      el("div.lag", meter(m.Answered ? m.Lag / longest : 1, m === slowest ? "database" : "check"), m === slowest && el("b", "slowest"), m.Answered && duration(m.Lag)),
      el("p.aside", `${count(rate(m, "Reads"))} reads/s · ${count(rate(m, "Queries"))} queries/s`),
      m.Pending > 0 && el("p.aside", el("b.bad", `${plural(m.Pending, "invalidation")} pending`)));

  const summary = [
    plural(now.Members.length, "instance"),
    slowest && [" · writes wait for the slowest, ", el("code", slowest.Instance), slowest.Answered ? `, ${duration(slowest.Lag)}` : ", which is silent"],
  ];
  return card("fleet", "Fleet", summary, el("ul.members", now.Members.map(member)));
}
