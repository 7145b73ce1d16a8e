import { ask, list } from "../gateway.js";
import { button } from "../parts/buttons.js";
import { code, facts } from "../parts/data.js";
import { confirmed, dialog } from "../parts/dialog.js";
import { fill, h, reconcile } from "../parts/dom.js";
import { empty, stateBadge, toast } from "../parts/feedback.js";
import { moment, number, size } from "../parts/format.js";
import { extent, heading } from "../parts/layout.js";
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
  const shown = extent(200, () => now());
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
      button("Restart", () => restart(worker, now), "small"),
    ];
    return h("tr", {}, cells, me.admin && h("td", {}, h("div.actions.end", {}, actions)));
  }

  async function refresh() {
    const { items, more } = await list(
      "ListWorkers",
      "workers",
      {},
      { limit: shown.limit, signal },
    );
    const place = (worker) => `${worker.configuration} ${worker.owner}`;
    items.sort((one, other) => place(one).localeCompare(place(other)));
    reconcile(rows, items, { key: (each) => each.id, draw: row });
    none.hidden = items.length > 0;
    table.hidden = !none.hidden;
    shown.button.hidden = !more;
  }

  const now = poll(refresh, 3, signal);
  const lead =
    "Each configuration runs in a process of its own, which holds only its owner's secrets.";
  fill(main, heading("Workers", lead), none, table, shown.button, me.admin && crashes(signal));
}

function crashes(signal) {
  const rows = h("div.card.ledger", {});
  const section = h("section.stack", { hidden: true }, h("h2", {}, "Recent crashes"), rows);

  function draw(worker) {
    const about = `${worker.owner || "everyone"} · ${moment(worker.at)} · ${worker.crash}`;
    const what = h("span.what", {}, h("strong", {}, worker.configuration), h("small", {}, about));
    const named = { "aria-label": `Log of ${worker.id}` };
    return h(
      "div.entry",
      {},
      what,
      button("Log", () => showLog(worker), "small", named),
    );
  }

  async function refresh() {
    const { crashes } = await ask("Crashes", {}, { signal });
    reconcile(rows, crashes, { key: (each) => each.id, draw });
    section.hidden = !crashes.length;
  }

  poll(refresh, 3, signal);
  return section;
}

function showLog(worker) {
  dialog(
    `Log of ${worker.configuration}`,
    ({ signal }) => {
      const output = code();
      poll(
        async () => {
          const { lines } = await ask("GetWorkerLog", { worker_id: worker.id }, { signal });
          const text = lines.join("\n") || "It has printed nothing.";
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
  await ask("RestartWorker", { worker_id: worker.id });
  toast("The worker is restarted.", "good");
  changed();
}
