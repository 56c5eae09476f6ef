// The list of caches, and the one that is chosen.

const forgotten = (cache) => cache.Forgotten + (cache.Filter?.Unannounced ?? 0);
const seriesOf = (polls, cache) => new Series(polls, (c) => c.Name === cache.Name);

function cachesCard(polls, chosen) {
  const caches = polls.at(-1).Caches;
  if (!caches.length) return card("caches", "Caches", "", empty("No caches yet: each appears here once levee.New has added it"));
  const row = (cache) => {
    const series = seriesOf(polls, cache);
    const reads = series.lately("reads");
    const link = { href: `#${new URLSearchParams({ cache: cache.Name })}`, title: cache.Name, "aria-current": cache === chosen };
    return el(cache === chosen ? "tr.chosen" : "tr",
      el("th", el("div", el("a", link, cache.Name), cache.BreakerOpen && pill("bad", "failing"), forgotten(cache) > 0 && pill("warn", "forgotten"))),
      el("td", endsBar(reads)),
      el("td", count(series.rate.reads)),
      el("td", count(series.rate.queries)),
      el("td", percent(savedShare(reads))),
      el("td", duration(quantile(series.lately("queries"), 0.99))),
      el("td", cache.MaxBytes ? bytes(cache.Bytes) : "off"));
  };
  return card("caches", "Caches", caches.length > 1 && `${caches.length} in all · choose one for its details`,
    el("div.scroll", el("table",
      tableHead("Name", "Where reads end", "Reads/s", "Queries/s", "Saved", "Load p99", "Memory"),
      el("tbody", caches.map(row)))),
    details(chosen, seriesOf(polls, chosen)));
}

const part = (id, title, aside, ...body) => el("section", { id }, heading("h4", title, aside), body);

function details(cache, series) {
  return el("div.details",
    heading("h3", cache.Name, `TTL ${duration(cache.TTL)} · ${count(savedQueries(series.total))} queries saved since start`),
    el("div.parts",
      part("cache-ends", "Where reads end", "", endsTable(series)),
      latencyPart(cache, series.lately("queries")),
      hotKeysPart(cache),
      storagePart(cache)));
}

const latencyPart = (cache, counts) =>
  part("cache-latency", "Load latency", counts.queries > 0 && counts.period,
    counts.queries ? histogram(counts) : empty("No queries yet"),
    facts(
      ["Median · p99", `${duration(quantile(counts, 0.5))} · ${duration(quantile(counts, 0.99))}`],
      ["Failed queries", count(cache.QueryErrors), cache.QueryErrors && "warn"],
      ["Refreshes", count(cache.Refreshes)],
      ["Served stale", count(cache.Stale)],
      ["Forgotten invalidations", count(forgotten(cache)), forgotten(cache) && "warn"]));

function hotKeysPart(cache) {
  const keys = hotKeys.get(cache.Name);
  const row = (hot) =>
    el("li", { style: `--share: ${fraction(hot.PerSecond / keys[0].PerSecond)}` },
      el("code", { title: hot.Key }, hot.Key), el("span", count(hot.PerSecond)));
  const why = !cache.MaxBytes ? "The memory tier is off" : keys ? "No key in memory is read often" : "Looking…";
  return part("hot-keys", "Hottest keys", "estimated reads/s", keys?.length ? el("ol.keys", keys.map(row)) : empty(why));
}

function storagePart(cache) {
  const filter = cache.Filter;
  return el("div.stack",
    part("memory", "Memory", cache.MaxBytes ? `${bytes(cache.Bytes)} of ${bytes(cache.MaxBytes)}` : "off",
      meter(cache.Bytes / cache.MaxBytes, "memory"),
      facts(["Entries", count(cache.Entries)], ["Too large to cache", count(cache.Oversize), cache.Oversize && "warn"])),
    filter?.Built
      ? part("filter", "Filter", `${percent(filter.Keys / filter.Capacity)} full`,
          meter(filter.Keys / filter.Capacity, "filter"),
          facts(
            ["Keys", `${count(filter.Keys)} in ${bytes(filter.Bytes)}`],
            ["Grows at", plural(filter.Capacity, "key")],
            ["False positives", percent(filter.FalsePositiveRate)],
            ["Scanned", `${age(filter.Age)} ago`]))
      : part("filter", "Filter", "", empty(filter ? "Not built: every key gets through" : "Off: Config.Keys turns it on")));
}
