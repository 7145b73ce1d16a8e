import { ask, list } from "../gateway.js";
import { visible } from "../json.js";
import { button } from "../parts/buttons.js";
import { code, facts, textBlock } from "../parts/data.js";
import { confirmed, dialog } from "../parts/dialog.js";
import { fill, h, reconcile } from "../parts/dom.js";
import { empty, notice, stateBadge, toast } from "../parts/feedback.js";
import { counted, moment, number, size } from "../parts/format.js";
import { heading, ledger } from "../parts/layout.js";
import { Pager, slicesOf } from "../parts/pager.js";
import { poll } from "../polling.js";

const COLUMNS = {
  Configuration: (worker) => [
    h("strong", {}, worker.configuration),
    worker.toolkit !== worker.configuration && h("small", {}, ` ${worker.toolkit}`),
  ],
  Owner: (worker) => worker.owner || "everyone",
  State: (worker) => stateBadge(worker.state),
  Memory: (worker) => size(Number(worker.memory_bytes)),
  Calls: (worker) => number(worker.calls),
  Running: (worker) => number(worker.active_calls),
  Restarts: (worker) => number(worker.restarts),
  Sandbox: (worker) => worker.sandbox,
  Network: (worker) => (worker.network ?? []).join(", ") || "none",
};

export function workersPage(main, { me, signal }) {
  const none = empty(
    "workers",
    "No workers are running",
    h("p", {}, "One starts with the first call to a configuration, and stops when it is idle."),
  );
  none.hidden = true;
  const rows = h("tbody", {});
  const titles = Object.keys(COLUMNS).map((name) => h("th", { scope: "col" }, name));
  const head = h(
    "thead",
    {},
    h("tr", {}, titles, me.admin && h("th", {}, h("span.unseen", {}, "Actions"))),
  );
  const table = h("div.card.workers", { hidden: true }, h("table", {}, head, rows));

  function row(worker) {
    const cells = Object.entries(COLUMNS).map(([name, show]) =>
      h("td", { "data-label": name }, show(worker)),
    );
    const actions = [
      button("Log", () => showLog(worker), "small"),
      button("Restart", () => restart(worker, pager.refresh), "small"),
    ];
    return h("tr", {}, cells, me.admin && h("td", {}, h("div.actions.end", {}, actions)));
  }

  async function load() {
    const place = (worker) => `${worker.configuration} ${worker.owner}`;
    const workers = await list("ListWorkers", "workers", {}, { signal });
    return workers.sort((one, other) => place(one).localeCompare(place(other)));
  }

  function show(workers, { query }) {
    reconcile(rows, workers, { key: (each) => each.id, draw: row });
    table.hidden = !workers.length;
    none.hidden = workers.length > 0 || query !== "";
  }

  const pager = new Pager({ noun: "worker", read: slicesOf(load, words), show, signal });
  const lead =
    "Each configuration runs in a process of its own, which holds only its owner's secrets.";
  const troubles = me.admin && [brokenPlugins(signal), crashes(signal)];
  fill(main, heading("Workers", lead), pager.element, none, table, troubles);
}

const words = (each) => [
  each.id,
  each.configuration,
  each.toolkit,
  each.owner,
  each.state,
  each.crash,
];

function brokenPlugins(signal) {
  const load = async () =>
    (await list("ListPlugins", "plugins", {}, { signal })).filter((each) => each.error);
  function draw({ name, origin, error }) {
    const what = h("span.what", {}, h("strong", {}, name), h("small", {}, origin));
    return h("div.trouble", {}, what, notice(error, "warn"));
  }
  const read = slicesOf(load, (each) => [each.name, each.error]);
  const key = (each) => `${each.host} ${each.name}`;
  return ledger("Plugins that failed to load", { noun: "plugin", read, key, draw, signal }).element;
}

function crashes(signal) {
  const load = async () => (await ask("Crashes", {}, { signal })).crashes;
  function draw(worker) {
    const about = [worker.owner || "everyone", counted(worker.times, "time"), moment(worker.at)];
    const what = h(
      "span.what",
      {},
      h("strong", {}, worker.configuration),
      h("small", {}, about.join(" · ")),
    );
    const log = button("Log", () => showLog(worker), "small", {
      "aria-label": `Log of ${worker.id}`,
    });
    const output = worker.lines.length > 0 && textBlock(worker.lines.join("\n"));
    return h("div.trouble", {}, what, log, notice(worker.crash, "warn"), output);
  }
  const options = { read: slicesOf(load, words), key: (each) => each.id, draw, size: 20, signal };
  return ledger("Crashes and failed starts", { noun: "configuration", ...options }).element;
}

function showLog(worker) {
  dialog(
    `Log of ${worker.configuration}`,
    ({ signal }) => {
      const output = code();
      poll(
        async () => {
          const { lines } = await ask("GetWorkerLog", { worker_id: worker.id }, { signal });
          const text = visible(lines.join("\n")) || "It has printed nothing.";
          const following = output.scrollTop + output.clientHeight >= output.scrollHeight - 4;
          if (text !== output.textContent) output.textContent = text;
          if (following) output.scrollTop = output.scrollHeight;
        },
        2,
        signal,
      );
      return [
        facts([
          ["Worker", worker.id],
          ["Process", worker.host && `${worker.pid} on ${worker.host}`],
        ]),
        output,
      ];
    },
    "wide",
  );
}

async function restart(worker, changed) {
  const consequence = "A new process takes over. Calls that are running finish in the old one.";
  const title = `Restart this worker of ${worker.configuration}?`;
  if (!(await confirmed(title, consequence, "Restart"))) return;
  try {
    const now = (await ask("RestartWorker", { worker_id: worker.id })).worker;
    if (now) toast(`A new worker of ${worker.configuration} is ready.`, "good");
    else toast("That worker was already stopping, so no new one was started.", "warn");
  } finally {
    changed();
  }
}
