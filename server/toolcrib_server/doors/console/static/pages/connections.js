// The user's accounts at OAuth and API-key providers.

import { ask, list } from "../gateway.js";
import { button, whileBusy } from "../parts/buttons.js";
import { described } from "../parts/data.js";
import { confirmed, dialog } from "../parts/dialog.js";
import { fill, h, newId, reconcile } from "../parts/dom.js";
import { badge, notice, toast } from "../parts/feedback.js";
import { icon } from "../parts/icons.js";
import { poll } from "../polling.js";

const STATUSES = {
  connected: ["Connected", "good"],
  expired: ["Expired", "warn"],
  not_connected: ["Not connected"],
};

export function connectionsSection(signal) {
  const rows = h("ul.card.connections", { hidden: true });
  const lead = h("p.hint", {});

  async function refresh() {
    const items = await list("ListConnections", "connections", {}, { signal });
    reconcile(rows, items, { key: (each) => each.provider, draw: (each) => row(each, now) });
    rows.hidden = !items.length;
    const text = items.length
      ? "Tools use these accounts on your behalf. The gateway keeps the tokens sealed."
      : "Once toolcrib.yaml has `providers`, you can connect your accounts here for tools to use.";
    fill(lead, described(text));
  }

  const now = poll(refresh, 10, signal);
  return h("section.stack", {}, h("div", {}, h("h2", {}, "Connections"), lead), rows);
}

function row({ provider, kind, status, scopes }, changed) {
  const about = [kind === "oauth" ? "OAuth" : "API key", ...scopes].join(" · ");
  const action = (verb, act, style) =>
    button(verb, () => act(provider, changed), style, { "aria-label": `${verb} ${provider}` });
  return h(
    "li",
    {},
    h("span.emblem", {}, icon("link")),
    h("div", {}, h("strong", {}, provider), h("small", {}, about)),
    badge(...STATUSES[status]),
    status !== "connected" && action("Connect", kind === "oauth" ? authorize : storeKey, "small"),
    status !== "not_connected" && action("Disconnect", disconnect, "small"),
  );
}

async function authorize(provider, changed) {
  const { id, url } = await ask("StartConnection", { provider });
  dialog(
    `Connect ${provider}`,
    ({ close, signal }) => {
      const onward = h(
        "a.button.primary",
        { href: url, target: "_blank", rel: "noreferrer" },
        `Continue at ${new URL(url).host}`,
      );
      const advice = h(
        "p",
        {},
        "Give your consent in the tab that opens. This page follows along.",
      );
      const body = h(
        "div.stack",
        {},
        advice,
        h("div.actions.end", {}, button("Cancel", close), onward),
      );

      async function wait() {
        try {
          // In short waits, so that a gateway that is stopping is not held up.
          while (
            !(await ask("WaitForConnection", { id, timeout_ms: 2000 }, { signal })).connection
          );
          close();
          toast(`${provider} is connected.`, "good");
          changed();
        } catch (error) {
          fill(body, notice(error.message, "bad"));
        }
      }

      wait();
      return body;
    },
    "narrow",
  );
}

function storeKey(provider, changed) {
  dialog(
    `Connect ${provider}`,
    ({ close }) => {
      const key = h("input", {
        id: newId(),
        type: "password",
        autocomplete: "new-password",
        required: true,
      });
      const submit = h("button.button.primary", {}, "Save");
      function onsubmit(event) {
        event.preventDefault();
        whileBusy(submit, async () => {
          await ask("StoreApiKey", { provider, api_key: key.value });
          close();
          changed();
        });
      }
      const field = h("div.field", {}, h("label", { for: key.id }, "API key"), key);
      return h(
        "form.stack",
        { onsubmit },
        field,
        h("div.actions.end", {}, button("Cancel", close), submit),
      );
    },
    "narrow",
  );
}

async function disconnect(provider, changed) {
  const consequence = "Tools that need this account fail until you connect it again.";
  if (!(await confirmed(`Disconnect ${provider}?`, consequence, "Disconnect"))) return;
  const { warning } = await ask("Disconnect", { provider });
  toast(`${provider} is disconnected. ${warning}`, warning && "warn");
  changed();
}
