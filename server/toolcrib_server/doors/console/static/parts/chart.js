// Calls, failures and latency, period by period.

import { h } from "./dom.js";
import { clock, counted, duration, number } from "./format.js";

const HEIGHT = 100;

export const average = ({ calls, total_ms }) => (calls ? total_ms / calls : 0);

export function callsChart(periods) {
  const layers = { calls: (period) => period.calls, failed: (period) => period.failures };
  const tell = (period) => `${counted(period.calls, "call")}, ${number(period.failures)} failed`;
  return chart("Calls", periods, layers, { calls: "Succeeded", failed: "Failed" }, number, tell);
}

export function latencyChart(periods) {
  const layers = { longest: (period) => period.longest_ms, average };
  const tell = (period) =>
    `average ${duration(average(period))}, slowest ${duration(period.longest_ms)}`;
  return chart(
    "Latency",
    periods,
    layers,
    { average: "Average", longest: "Slowest" },
    duration,
    tell,
  );
}

/** Each layer is drawn over the one before, so the first must be the tallest. */
function chart(title, periods, layers, legend, format, tell) {
  const top = ceiling(Math.max(1, ...periods.map(Object.values(layers)[0])));
  const columns = periods.map((period, at) => {
    const bars = Object.entries(layers).map(([kind, measure]) => {
      const height = measure(period) && Math.max(1.5, (measure(period) / top) * HEIGHT);
      return h(`rect.${kind}`, { x: at + 0.12, width: 0.76, y: HEIGHT - height, height });
    });
    const about = `${clock(period.start)}: ${period.calls ? tell(period) : "no calls"}`;
    return h(
      "g",
      {},
      h("title", {}, about),
      h("rect.column", { x: at, width: 1, height: HEIGHT }),
      bars,
    );
  });
  const busy = periods.findLast((period) => period.calls);
  const summary = `${title} over time. ${busy ? `At ${clock(busy.start)}: ${tell(busy)}.` : "No calls."}`;
  const view = { viewBox: `0 0 ${periods.length} ${HEIGHT}`, preserveAspectRatio: "none" };
  const keys = Object.entries(legend).map(([kind, name]) => h(`span.${kind}`, {}, name));
  const times = [periods[0], periods[periods.length >> 1]].map((period) => clock(period.start));
  return h(
    "figure.card.chart",
    {},
    h("figcaption", {}, h("h2", {}, title), h("div.legend", {}, keys)),
    h("div.scale", {}, format(top)),
    h("svg", { ...view, role: "img", "aria-label": summary }, columns),
    h(
      "div.scale",
      {},
      [...times, "now"].map((time) => h("span", {}, time)),
    ),
  );
}

/** The next of 1, 2, 5, 10, 20… */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 5, 10].map((step) => step * power).find((top) => top >= value);
}
