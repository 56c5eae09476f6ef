// Rates, shares and quantiles from the totals that each poll brings.

const WINDOW = 60 * SECOND;
const RATE_POLLS = 3; // a rate over one poll jumps too much to read

// In the order that a read meets them. Each id is also the class that gives its color.
const ENDS = [
  { id: "check", tier: "key check", label: "Key check" },
  { id: "memory", tier: "memory", label: "Memory" },
  { id: "filter", tier: "filter", label: "Filter" },
  { id: "redis", tier: "redis", label: "Redis" },
  { id: "database", tier: "database", label: "Database" },
  { id: "fallback", tier: "fallback", label: "Fallback" },
  { id: "failed", label: "Failed" },
];

const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const mapValues = (object, change) => Object.fromEntries(Object.entries(object).map(([k, v]) => [k, change(v, k)]));

// countsOf adds up caches. Beside the named counts, "le" and a bound counts the queries that took at most so long.
function countsOf(caches) {
  const counts = { queries: sum(caches, (c) => c.Queries.Count), queryTime: sum(caches, (c) => c.Queries.Sum) };
  for (const { id, tier } of ENDS) counts[id] = sum(caches, (c) => (tier ? c.Reads[tier] : c.Failed));
  counts.reads = sum(ENDS, (end) => counts[end.id]);
  for (const bound in caches[0]?.Queries.Buckets) counts[`le${bound}`] = sum(caches, (c) => c.Queries.Buckets[bound]);
  return counts;
}

// A Series is the recent past of the caches that pick accepts.
class Series {
  constructor(polls, pick = () => true) {
    const points = polls.map((stats) => ({ at: stats.At, counts: countsOf(stats.Caches.filter(pick)) }));
    const last = points.at(-1);
    const change = (from, to) => mapValues(to.counts, (n, name) => n - (from.counts[name] ?? 0));
    const rates = (from, to) => mapValues(change(from, to), (n) => (n * SECOND) / (to.at - from.at));

    this.total = last.counts;
    this.recent = change(points[0], last);
    this.rate = rates(points.at(-1 - RATE_POLLS) ?? points[0], last);
    this.steps = points.slice(1).map((to, i) => ({ ago: last.at - to.at, ...rates(points[i], to) }));
  }

  // lately gives the window's counts, or all of them if nothing of that name happened in the window.
  lately(name) {
    return this.recent[name] > 0 ? { ...this.recent, period: "last minute" } : { ...this.total, period: "since start" };
  }
}

// Without a cache, each answered read would have been a query.
const savedQueries = (counts) => Math.max(counts.reads - counts.failed - counts.queries, 0);
const savedShare = (counts) => savedQueries(counts) / (counts.reads - counts.failed);

function latencyBuckets(counts) {
  const bounds = Object.keys(counts).filter((name) => name.startsWith("le")).map((name) => Number(name.slice(2)));
  bounds.sort((a, b) => a - b);
  return [...bounds, Infinity].map((to, i) => {
    const from = bounds[i - 1] ?? 0;
    const below = counts[`le${from}`] ?? 0;
    return { from, to, below, count: (counts[`le${to}`] ?? counts.queries) - below };
  });
}

// quantile interpolates within a bucket, as Prometheus does.
function quantile(counts, q) {
  const rank = q * counts.queries;
  const b = latencyBuckets(counts).find((b) => b.count > 0 && b.below + b.count >= rank);
  if (!b) return NaN;
  return b.to === Infinity ? b.from : b.from + ((b.to - b.from) * (rank - b.below)) / b.count;
}
