import { shapeOf } from "../forms/schema.js";
import { ask, list } from "../gateway.js";
import { button, toggle } from "../parts/buttons.js";
import { described } from "../parts/data.js";
import { fill, h, reconcile } from "../parts/dom.js";
import { badge, empty, notice } from "../parts/feedback.js";
import { counted, lastWord } from "../parts/format.js";
import { icon, toolkitIcon } from "../parts/icons.js";
import { heading } from "../parts/layout.js";
import { Pager, slicesOf } from "../parts/pager.js";
import { chooseSource, configure, edit } from "./configuring.js";
import { connectionsSection } from "./connections.js";

const SCOPES = { operator: "For everyone", user: "Yours", session: "This session's" };

export function toolkitsPage(main, { me, signal }) {
  const cards = h("div.cards", {});
  const none = empty(
    "toolkits",
    "No toolkits",
    h("p", {}, "None is installed that your role may use. Ask an admin."),
  );
  none.hidden = true;
  const desk = { me, configurations: [], changed: () => pager.refresh() };
  let sources = [];
  const addSource = button(
    [icon("add"), "Add a source"],
    () => chooseSource(sources, desk),
    "primary",
    { hidden: true },
  );

  async function load() {
    const [toolkits, configurations] = await Promise.all([
      list("ListToolkits", "toolkits", {}, { signal }),
      list("ListConfigurations", "configurations", {}, { signal }),
    ]);
    desk.configurations = configurations;
    sources = toolkits.filter((t) => t.category === "source" && me.configurable.includes(t.name));
    addSource.hidden = !sources.length;
    none.hidden = toolkits.length > 0;
    return toolkits.map((toolkit) => ({
      toolkit,
      allowed: me.configurable.includes(toolkit.name),
      held: configurations.filter((each) => each.toolkit === toolkit.name),
    }));
  }

  const words = ({ toolkit, held }) => [toolkit.name, toolkit.description, held.map((c) => c.name)];
  const show = (shown) =>
    reconcile(cards, shown, {
      key: ({ toolkit }) => toolkit.name,
      draw: (each) => card(each, desk),
    });
  const pager = new Pager({
    noun: "toolkit",
    read: slicesOf(load, words),
    show,
    seconds: 10,
    signal,
  });
  const lead = "Give a toolkit its settings, and its tools are ready for your agents.";
  const listed = [pager.element, none, cards];
  fill(main, heading("Toolkits", lead, addSource), listed, connectionsSection(signal));
}

function status(held) {
  if (!held.length) return badge("Not configured");
  const on = held.filter((each) => each.enabled);
  if (!on.length) return badge("Off");
  return on.some((each) => each.problem) ? badge("Failing", "bad") : badge("Ready", "good");
}

function card({ toolkit, allowed, held }, desk) {
  const about = [toolkit.category, toolkit.version && `v${toolkit.version}`]
    .filter(Boolean)
    .join(" · ");
  const name = h("div", {}, h("h2", {}, toolkit.name), h("small", {}, about));
  const verb = held.length ? "Add another" : "Configure";
  const schema = JSON.parse(toolkit.schema_json);
  const { properties, required } = shapeOf(schema, schema);
  const reserved = (name) => shapeOf(properties[name], schema)["x-operator-only"];
  const needsAdmin = !desk.me.admin && required.some(reserved);
  const mayAdd = allowed && !needsAdmin && (Object.keys(properties).length > 0 || !held.length);
  const add = button(verb, () => configure(toolkit, desk), "", {
    "aria-label": `${verb} ${toolkit.name}`,
  });
  return h(
    "article.card.toolkit",
    { "aria-label": toolkit.name },
    h("header", {}, toolkitIcon(toolkit), name, status(held)),
    h("p.about", {}, described(toolkit.description)),
    toolkit.tags.length > 0 &&
      h(
        "ul.tags",
        { "aria-label": "Tags" },
        toolkit.tags.map((tag) => h("li", {}, tag)),
      ),
    held.length > 0 &&
      h(
        "ul.held",
        {},
        held.map((each) => row(toolkit, each, desk)),
      ),
    mayAdd && h("div.actions", {}, add),
    needsAdmin && !held.length && h("p.hint", {}, "Only an admin can configure it."),
  );
}

function row(toolkit, configuration, desk) {
  const { name, enabled, editable, problem } = configuration;

  async function setEnabled(on) {
    await ask("UpdateConfiguration", { name, enabled: on });
    desk.changed();
  }

  const about = [
    SCOPES[lastWord(configuration.scope)],
    enabled ? counted(configuration.tool_count, "tool") : "off",
    !editable && desk.me.admin && "set in toolcrib.yaml",
  ];
  const open = () => edit(toolkit, configuration, desk);
  return h(
    "li",
    {},
    toggle(`${name} is on`, enabled, setEnabled, !editable),
    h("div", {}, h("code", {}, name), h("small", {}, about.filter(Boolean).join(" · "))),
    editable && button("Settings", open, "small", { "aria-label": `Settings of ${name}` }),
    enabled && problem && notice(problem, "warn"),
  );
}
