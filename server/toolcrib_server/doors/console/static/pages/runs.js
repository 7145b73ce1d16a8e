import { list, Refusal } from "../gateway.js";
import { visible } from "../json.js";
import { fill, h, reconcile } from "../parts/dom.js";
import { entryRow } from "../parts/entries.js";
import { badge, empty, notice, toneOf } from "../parts/feedback.js";
import { ago, counted, duration, moment, number } from "../parts/format.js";
import { address, heading, linkButton, Split } from "../parts/layout.js";
import { Pager, pagesOf } from "../parts/pager.js";
import { patiently } from "../polling.js";

const NOTHING = "The audit log has nothing of this run that you may see.";

/** For `reconcile`. Two users may have picked the same run id. */
export const RUN_LINKS = {
  key: (run) => address("runs", run.user, run.id),
  state: (run) => [run, ago(run.last_at)],
  draw(run) {
    const failed = Number(run.failures) > 0 && badge(`${number(run.failures)} failed`, "bad");
    return h(
      "a.item",
      { href: address("runs", run.user, run.id) },
      h("span.line", {}, h("code", {}, visible(run.tool || run.id)), failed),
      h("small", {}, `${run.user} · ${counted(run.calls, "call")} · ${ago(run.last_at)}`),
      run.tool && h("small", {}, visible(run.id)),
    );
  },
};

export function runsPage(main, { signal }) {
  const none = empty(
    "runs",
    "No runs yet",
    h("p", {}, "Every call is kept here."),
    linkButton("Try a tool", "#/tools", "primary"),
  );
  none.hidden = true;

  function show(runs, { query }) {
    reconcile(split.items, runs, RUN_LINKS);
    none.hidden = runs.length > 0 || query !== "";
    split.mark();
  }

  const read = pagesOf("ListRuns", "runs", (query) => ({ query, count: true }));
  const split = new Split(
    "runs",
    signal,
    new Pager({ noun: "run", read, show, signal }).element,
    none,
  );
  const lead = "A run is one user's calls in one session, or under one run id.";
  fill(main, heading("Runs", lead), split.element);
  const unpicked = () =>
    empty("runs", "Pick a run", h("p", {}, "See each call, its arguments and how long it took."));
  const views = [unpicked, whoseRun, timeline];
  return (...picked) =>
    split.pick(picked, (signal) => (views[picked.length] ?? unpicked)(...picked, signal));
}

/** For an address that names no user. */
function whoseRun(id, signal) {
  const place = h("div.stack", {});
  function offer(found) {
    const runs = found.filter((run) => run.id === id);
    if (!runs.length) return h("p.hint", {}, NOTHING);
    if (runs.length === 1) return timeline(runs[0].user, id, signal);
    const choice = h("div.card.latest", {}, runs.map(RUN_LINKS.draw));
    return [h("p", {}, `${runs.length} users have a run with this id.`), choice];
  }
  patiently(() => list("ListRuns", "runs", { query: id }, { signal }), signal).then(
    (found) => fill(place, offer(found)),
    (error) => error instanceof Refusal && fill(place, notice(error.message, "bad")),
  );
  return place;
}

function timeline(user, run_id, signal) {
  const about = h("p.hint", {});
  const rows = h("div.card.ledger.timeline", { hidden: true });

  function show(entries, { query }) {
    rows.hidden = !entries.length;
    if (!entries.length) return fill(about, query ? user : NOTHING);
    const steps = nested(entries);
    const start = Math.min(...entries.map((entry) => entry.at));
    const span = Math.max(0.001, ...entries.map((e) => (e.at - start) * 1000 + e.duration_ms));
    fill(about, `${user} · from ${moment(start)} · ${duration(span)} from first to last`);
    reconcile(rows, steps, { key: ({ entry }) => entry.id, draw: step });
    // Apart from drawing, so that a run that grows closes no step that is open.
    steps.forEach(({ entry }, at) => {
      const share = (ms) => `${(ms / span) * 100}%`;
      const left = `min(${share((entry.at - start) * 1000)}, 100% - 4px)`;
      const { style } = rows.children[at].querySelector(".bar");
      Object.assign(style, { left, width: share(entry.duration_ms) });
    });
  }

  const fields = (grep) => ({ run_id, user, grep, count: true });
  const read = pagesOf("ListAuditEntries", "entries", fields);
  const pager = new Pager({ noun: "step", read, show, size: 200, signal });
  const title = h("div", {}, h("h2.mono", {}, visible(run_id)), about);
  return h("div.stack", {}, title, pager.element, rows);
}

/** In order of time, but each inner call under the call that made it, if that is on the page. */
function nested(entries) {
  const tops = [];
  const byCall = new Map();
  for (const entry of entries.toSorted((one, other) => one.at - other.at)) {
    const node = { entry, inner: [] };
    (byCall.get(entry.parent_call_id)?.inner ?? tops).push(node);
    if (entry.call_id) byCall.set(entry.call_id, node);
  }
  const flat = ({ entry, inner }, depth) => [
    { entry, depth },
    ...inner.flatMap((each) => flat(each, depth + 1)),
  ];
  return tops.flatMap((node) => flat(node, node.entry.parent_call_id ? 1 : 0));
}

function step({ entry, depth }) {
  const ended = entry.kind === "call" && entry.outcome !== "started";
  const row = entryRow(entry, {
    lead: entry.outcome === "APPROVAL_REQUIRED" && "asked for approval",
    after: [
      h("span.track", {}, h(`span.bar.${toneOf(entry.outcome)}`, {})),
      h("small.took", {}, ended && duration(entry.duration_ms)),
    ],
  });
  row.classList.toggle("inner", depth > 0);
  row.style.setProperty("--depth", depth);
  return row;
}
