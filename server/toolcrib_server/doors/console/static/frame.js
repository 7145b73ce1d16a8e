// The navigation, and the page beside it. An address is `#/PAGE` or `#/PAGE/ITEM`.

import { line, signOut } from "./gateway.js";
import { Inbox } from "./inbox.js";
import { approvalsPage } from "./pages/approvals.js";
import { auditPage } from "./pages/audit.js";
import { overviewPage } from "./pages/overview.js";
import { runsPage } from "./pages/runs.js";
import { toolkitsPage } from "./pages/toolkits.js";
import { toolsPage } from "./pages/tools.js";
import { workersPage } from "./pages/workers.js";
import { iconButton } from "./parts/buttons.js";
import { closeDialogs } from "./parts/dialog.js";
import { fill, h } from "./parts/dom.js";
import { number } from "./parts/format.js";
import { icon, logo } from "./parts/icons.js";
import { themeButton } from "./parts/theme.js";

// A page's `show(main, context)` may return a function that opens one of its items.
const PAGES = [
  { name: "overview", title: "Overview", show: overviewPage },
  { name: "toolkits", title: "Toolkits", show: toolkitsPage },
  { name: "tools", title: "Tools", show: toolsPage },
  { name: "approvals", title: "Approvals", show: approvalsPage },
  { name: "runs", title: "Runs", show: runsPage },
  { name: "audit", title: "Audit", show: auditPage, needs: "reads_audit" },
  { name: "workers", title: "Workers", show: workersPage },
];

export function showFrame(app, me, signal) {
  const inbox = new Inbox(signal);
  const waiting = h("span.count", { hidden: true });
  const drafts = new Map(); // What was typed on pages that were left, until signing out.
  const pages = PAGES.filter(({ needs }) => !needs || me[needs]);
  const links = pages.map(({ name, title }) =>
    h(
      "a",
      { href: `#/${name}` },
      icon(name),
      h("span", {}, title),
      name === "approvals" && waiting,
    ),
  );
  const lost = h(
    "p.lost",
    { role: "alert", hidden: true },
    "The gateway is not answering. Retrying…",
  );
  const main = h("main", { tabindex: -1 });
  const skip = h("button.skip", { onclick: () => main.focus() }, "Skip to content");
  fill(app, h("div.frame", {}, skip, sidebar(me, links), lost, main));

  let shown = null;

  function showTitle() {
    const count = number(inbox.count);
    waiting.hidden = !inbox.count;
    waiting.textContent = count;
    document.title = `${inbox.count ? `(${count}) ` : ""}${shown.page.title} · Toolcrib`;
  }

  function route() {
    closeDialogs();
    const [name, ...item] = location.hash.split("/").slice(1).map(decoded);
    const page = pages.find((each) => each.name === name) ?? pages[0];
    if (page !== shown?.page) {
      const first = shown === null;
      shown?.life.abort();
      const life = new AbortController();
      const context = { me, inbox, drafts, signal: AbortSignal.any([signal, life.signal]) };
      shown = { page, life, open: page.show(main, context) };
      for (const [at, link] of links.entries())
        link.ariaCurrent = pages[at] === page ? "page" : null;
      showTitle();
      if (!first) main.focus({ preventScroll: true });
      scrollTo(0, 0);
    }
    shown.open?.(...item);
  }

  addEventListener("hashchange", route, { signal });
  line.addEventListener("lost", () => (lost.hidden = false), { signal });
  line.addEventListener("reached", () => (lost.hidden = true), { signal });
  route();
  inbox.follow(showTitle, signal);
}

function sidebar(me, links) {
  const who = h(
    "div.who",
    {},
    h("strong", { title: me.name }, me.name),
    h("small", {}, `Role: ${me.role}`),
  );
  return h(
    "header.sidebar",
    {},
    h("div.brand", {}, logo(), "Toolcrib", h("small", {}, me.version)),
    h("nav", { "aria-label": "Pages" }, links),
    h("div.account", {}, who, themeButton(), iconButton("leave", "Sign out", signOut)),
  );
}

function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}
