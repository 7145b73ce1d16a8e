import { ask, Refusal } from "../gateway.js";
import { parse } from "../json.js";
import { choices } from "../parts/buttons.js";
import { described, jsonBlock } from "../parts/data.js";
import { fill, h, reconcile, redraw } from "../parts/dom.js";
import { badge, empty, notice } from "../parts/feedback.js";
import { lastWord } from "../parts/format.js";
import { address, heading, linkButton, Split } from "../parts/layout.js";
import { Pager, pagesOf } from "../parts/pager.js";
import { patiently } from "../polling.js";
import { trial } from "./trial.js";

const EFFECTS = { none: ["pure"], read: ["read"], write: ["write", "warn"] };

export function toolsPage(main, { signal, ...context }) {
  const remark = h("div", {});
  let listed = [];

  function show(tools, { query }) {
    listed = tools;
    reconcile(split.items, listed, { key: (tool) => tool.path, draw: item });
    const able = context.me.configurable.length > 0;
    redraw(remark, { query, any: listed.length > 0, able }, emptiness);
    split.mark();
  }

  const read = pagesOf("ListTools", "tools", (query) => ({ query, include_deferred: true }));
  const pager = new Pager({ noun: "tool", read, show, size: 100, seconds: 15, signal });
  const split = new Split("tools", signal, pager.element, remark);

  async function find(path, signal) {
    const named = (tools) => tools.find((tool) => tool.path === path);
    const search = () => ask("ListTools", { query: path }, { signal });
    return named(listed) ?? named((await patiently(search, signal)).tools);
  }

  function open(path, signal) {
    if (!path)
      return empty(
        "tools",
        "Pick a tool",
        h("p", {}, "Read its schema, try it, and copy the call into your own code."),
      );
    const place = h("div.stack", {});
    find(path, signal).then(
      (tool) =>
        fill(
          place,
          tool
            ? detail(tool, { ...context, signal })
            : notice(`You have no tool "${path}".`, "bad"),
        ),
      (error) => error instanceof Refusal && fill(place, notice(error.message, "bad")),
    );
    return place;
  }

  fill(
    main,
    heading(
      "Tools",
      "What your agents can call. A try goes through the same policy and audit log.",
    ),
    split.element,
  );
  return (...picked) => split.pick(picked, (signal) => open(picked[0], signal));
}

const effects = (tool) => badge(...(EFFECTS[lastWord(tool.side_effects)] ?? ["external", "warn"]));

function item(tool) {
  const title = h("span.line", {}, h("code", {}, tool.path), effects(tool));
  return h(
    "a.item",
    { href: address("tools", tool.path) },
    title,
    h("small", {}, tool.description.slice(0, 200).split("\n\n")[0]),
  );
}

function emptiness({ query, any, able }) {
  if (any) return h("div", {});
  if (query)
    return empty(
      "search",
      "No tool matches",
      h("p", {}, "Try other words, or a part of its name."),
    );
  if (!able) return empty("tools", "No tools", h("p", {}, "Your role allows none. Ask an admin."));
  return empty(
    "tools",
    "No tools yet",
    h("p", {}, "Tools come from toolkits."),
    linkButton("Configure a toolkit", "#/toolkits", "primary"),
  );
}

function detail(tool, context) {
  const marks = [
    effects(tool),
    tool.destructive && badge("destructive", "bad"),
    tool.streaming && badge("streams", "info"),
    tool.idempotent && badge("idempotent"),
    tool.permissions.map((permission) => badge(`needs ${permission}`)),
  ];
  const trying = trial(tool, context);
  const schemas = h("div.stack", { hidden: true });
  const tabs = choices("View", ["Try", "Schema"], (name) => {
    schemas.hidden = name !== "Schema";
    trying.hidden = !schemas.hidden;
    fill(
      schemas,
      schema("Arguments", tool.input_schema_json),
      schema(tool.streaming ? "Each chunk" : "Result", tool.output_schema_json),
    );
  });
  const title = h("div", {}, h("h2.mono", {}, tool.path), h("div.marks", {}, marks));
  return [
    h("header", {}, title, tabs),
    h("p.prose", {}, described(unwrapped(tool.description))),
    trying,
    schemas,
  ];
}

/** A docstring's lines end where its source did. Lists and paragraphs keep their breaks. */
const unwrapped = (text) => text.replace(/(?<=[^\n]{60})\n(?=[a-zA-Z`(])/g, " ");

const schema = (title, text) => [
  h("h3", {}, title),
  text ? jsonBlock(parse(text)) : h("p.hint", {}, "Not declared."),
];
