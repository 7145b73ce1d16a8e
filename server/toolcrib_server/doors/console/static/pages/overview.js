import { ask } from "../gateway.js";
import { choices } from "../parts/buttons.js";
import { average, callsChart, latencyChart } from "../parts/chart.js";
import { described, snippet } from "../parts/data.js";
import { fill, h, reconcile, redraw } from "../parts/dom.js";
import { duration, moment, number } from "../parts/format.js";
import { heading, linkButton } from "../parts/layout.js";
import { poll } from "../polling.js";
import { RUN_LINKS } from "./runs.js";

const SPANS = { "Last hour": "hour", "Last day": "day" };

export function overviewPage(main, { me, inbox, signal }) {
  const figures = h("div", {});
  const waiting = h("strong", {}, "0");
  const waitingTile = h("a.card.tile", { href: "#/approvals" }, h("span", {}, "Waiting"), waiting);
  const tiles = h("div.tiles", {}, figures, waitingTile);
  const charts = h("div", {});
  const runs = h("div.items", {});
  const latest = h("section.card.latest", { hidden: true }, h("h2", {}, "Latest runs"), runs);
  const start = firstSteps(me);
  let span = "hour";

  async function refresh() {
    const [activity, found] = await Promise.all([
      ask("Activity", { span }, { signal }),
      ask("ListRuns", { page_size: 5 }, { signal }),
    ]);
    redraw(figures, activity.periods, totals);
    redraw(charts, activity, drawCharts);
    reconcile(runs, found.runs, RUN_LINKS);
    latest.hidden = !found.runs.length;
    start.hidden = !latest.hidden;
  }

  const now = poll(refresh, 5, signal);
  const picker = choices("Period", Object.keys(SPANS), (name) => {
    span = SPANS[name];
    now();
  });
  inbox.follow(() => {
    waiting.textContent = number(inbox.count);
    waitingTile.classList.toggle("urgent", inbox.count > 0);
  }, signal);
  const lead = me.reads_audit
    ? "Every user's calls through this gateway."
    : "Your calls through this gateway.";
  fill(
    main,
    heading("Overview", lead, picker),
    start,
    tiles,
    charts,
    h("div.halves", {}, latest, agents(me)),
  );
}

function totals(periods) {
  const sum = (name) => periods.reduce((total, period) => total + period[name], 0);
  const [calls, total_ms] = [sum("calls"), sum("total_ms")];
  const tile = (name, value) => h("div.card.tile", {}, h("span", {}, name), h("strong", {}, value));
  const latency = calls ? duration(average({ calls, total_ms })) : "–";
  return h(
    "div",
    {},
    tile("Calls", number(calls)),
    tile("Failed", number(sum("failures"))),
    tile("Average latency", latency),
  );
}

function drawCharts({ periods, complete_since }) {
  const cut =
    complete_since > 0 &&
    `There were too many calls to count those before ${moment(complete_since)}.`;
  return h(
    "div",
    {},
    h("div.halves", {}, callsChart(periods), latencyChart(periods)),
    cut && h("p.hint", {}, cut),
  );
}

function firstSteps(me) {
  const text =
    "Give a toolkit its settings, then try one of its tools. Calls show here as they happen.";
  const steps = [
    me.configurable.length > 0 && linkButton("Configure a toolkit", "#/toolkits", "primary"),
    linkButton("Try a tool", "#/tools"),
  ];
  const words = h("div", {}, h("h2", {}, "No calls yet"), h("p", {}, text));
  return h("section.card.welcome", { hidden: true }, words, h("div.actions", {}, steps));
}

function agents(me) {
  return h(
    "section.card.stack",
    {},
    h("h2", {}, "Connect an agent"),
    me.admin && [
      h(
        "p.hint",
        {},
        "Make it a key of its own, so that its destructive calls wait for your approval.",
      ),
      snippet("toolcrib users add my-agent --role agent"),
    ],
    h("p.hint", {}, described("Point its MCP client here, with `Authorization: Bearer KEY`.")),
    snippet(new URL("mcp", location.href).href),
  );
}
