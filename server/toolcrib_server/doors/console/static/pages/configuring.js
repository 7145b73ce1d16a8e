// The dialogs that make and change configurations. `desk` is `{me, configurations, changed}`.

import { schemaForm } from "../forms/form.js";
import { patchBetween, withSecrets } from "../forms/secrets.js";
import { ask, list, Refusal } from "../gateway.js";
import { parse } from "../json.js";
import { button, whileBusy } from "../parts/buttons.js";
import { confirmed, dialog } from "../parts/dialog.js";
import { fill, h, newId } from "../parts/dom.js";
import { toast } from "../parts/feedback.js";
import { toolkitIcon } from "../parts/icons.js";

export function chooseSource(sources, desk) {
  dialog(
    "Add a source",
    ({ close }) => {
      const option = (toolkit) => {
        const onclick = () => {
          close();
          configure(toolkit, desk);
        };
        const words = h(
          "span",
          {},
          h("strong", {}, toolkit.name),
          h("small", {}, toolkit.description),
        );
        return h("button.option", { type: "button", onclick }, toolkitIcon(toolkit), words);
      };
      return [
        h("p.hint", {}, "A source turns an API that you already have into tools."),
        sources.map(option),
      ];
    },
    "narrow",
  );
}

export function configure(toolkit, desk) {
  const naming = nameAndScope(toolkit, desk);
  settingsDialog(`Configure ${toolkit.name}`, toolkit, desk, {
    above: naming.element,
    async save(settings, signal) {
      // Afresh, since one may have been made while this dialog was open.
      desk.configurations = await list("ListConfigurations", "configurations", {}, { signal });
      const where = naming.read();
      const config_json = JSON.stringify(settings);
      return (
        where &&
        ask("ConfigureToolkit", { toolkit: toolkit.name, config_json, ...where }, { signal })
      );
    },
  });
}

export function edit(toolkit, { name, config_json, secrets }, desk) {
  const before = withSecrets(parse(config_json), secrets);

  async function remove(finish) {
    const consequence = "Its settings and secrets are deleted, and agents lose its tools.";
    if (!(await confirmed(`Remove ${name}?`, consequence, "Remove"))) return;
    const { removed } = await ask("RemoveConfiguration", { name });
    const message = removed
      ? `"${name}" is removed.`
      : `"${name}" has no settings to remove. Switch it off instead.`;
    finish({ status: "ok", message, warnings: [] });
  }

  // It goes by the saved settings, and leaves the dialog open with what has been typed.
  async function refresh() {
    report((await ask("RefreshConfiguration", { name })).outcome, desk);
  }

  settingsDialog(`Settings of ${name}`, toolkit, desk, {
    value: before,
    async save(settings, signal) {
      const changes_json = JSON.stringify(patchBetween(before, settings));
      return (await ask("UpdateConfiguration", { name, changes_json }, { signal })).outcome;
    },
    others: (finish) => [
      button("Remove", () => remove(finish), "danger", { "aria-label": `Remove ${name}` }),
      toolkit.category === "source" && button("Read its tools again", refresh),
    ],
  });
}

function report({ status, message, warnings }, desk) {
  toast(message, status !== "ok" ? "bad" : warnings.length ? "warn" : "good");
  desk.changed();
}

function settingsDialog(title, toolkit, desk, { above, value, save, others }) {
  const form = schemaForm(parse(toolkit.schema_json), {
    value,
    titles: true,
    admin: desk.me.admin,
  });
  dialog(title, ({ close, signal }) => {
    const submit = h("button.button.primary", {}, "Check and save");

    function finish(outcome) {
      if (outcome.status !== "ok") return form.complain(outcome.problems, outcome.message);
      close();
      report(outcome, desk);
    }

    async function attempt() {
      const settings = form.read();
      // What was typed from here on would not be saved.
      const saving = () => {
        form.element.inert = true;
        return save(settings, signal).finally(() => (form.element.inert = false));
      };
      try {
        const outcome = settings && (await saving());
        if (outcome) finish(outcome);
      } catch (error) {
        // Closing the dialog hangs up, and the gateway saves nothing for a request that has gone.
        if (signal.aborted) return desk.changed();
        if (!(error instanceof Refusal)) throw error;
        finish({ status: "error", message: error.message, problems: [] });
      }
    }

    function onsubmit(event) {
      event.preventDefault();
      whileBusy(submit, attempt);
    }

    const about = form.shape.description && h("p.hint", {}, form.shape.description);
    const foot = h(
      "footer",
      {},
      h("div.actions", {}, others?.(finish)),
      h("div.actions", {}, button("Cancel", close), submit),
    );
    return h("form.stack", { novalidate: true, onsubmit }, above, about, form.element, foot);
  });
}

function nameAndScope(toolkit, desk) {
  const taken = (name) => desk.configurations.some((each) => each.name === name);
  const [nameId, scopeId] = [newId(), newId()];
  const suggested = toolkit.category === "source" || taken(toolkit.name) ? "" : toolkit.name;
  const name = h("input", {
    id: nameId,
    value: suggested,
    autocomplete: "off",
    "aria-describedby": `${nameId}-problem`,
  });
  const problem = h("p.problem", { id: `${nameId}-problem` });
  const scope = h(
    "select",
    { id: scopeId },
    h("option", { value: "SCOPE_USER" }, "Only me"),
    h("option", { value: "SCOPE_OPERATOR" }, "Everyone whose role allows"),
  );
  const nameField = h(
    "div.field",
    {},
    h("label", { for: nameId }, "Name"),
    name,
    problem,
    h("p.hint", {}, "Its tools' paths start with this."),
  );
  const scopeField = h("div.field", {}, h("label", { for: scopeId }, "Who can use it"), scope);

  function read() {
    const wanted = name.value.trim();
    // The gateway would replace the one that has the name, secrets and all.
    const objection = !wanted
      ? "Give it a name."
      : taken(wanted) && "That name is taken. Choose another.";
    fill(problem, objection);
    name.ariaInvalid = objection ? "true" : null;
    return objection ? name.focus() : { name: wanted, scope: scope.value };
  }

  return { element: h("div.halves", {}, nameField, desk.me.admin && scopeField), read };
}
