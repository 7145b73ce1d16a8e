// Starting: sign in, then show the frame and the page that the address names.

import { showFrame } from "./frame.js";
import { ask, hasSignedIn, line, Refusal, signIn } from "./gateway.js";
import { keepsNumbers } from "./json.js";
import { signInPage } from "./pages/sign-in.js";
import { closeDialogs } from "./parts/dialog.js";
import { fill, h } from "./parts/dom.js";
import { notice } from "./parts/feedback.js";
import { applyTheme } from "./parts/theme.js";
import { poll } from "./polling.js";

const LINK = "#sign-in=";
const app = document.getElementById("app");
let signedIn = new AbortController();

function showSignIn(why) {
  signedIn.abort();
  closeDialogs();
  document.title = "Sign in · Toolcrib";
  fill(app, signInPage(why, enter));
  app.querySelector("input").focus();
}

async function enter() {
  const me = await ask("Introduce");
  signedIn.abort();
  signedIn = new AbortController();
  const { signal } = signedIn;
  showFrame(app, me, signal);

  // An admin may give this user another role, or load a plugin.
  async function follow() {
    const now = await ask("Introduce", {}, { signal });
    if (now.role === me.role) Object.assign(me, now);
    else await enter();
  }
  poll(follow, 10, signal);
}

async function useLink() {
  const code = location.hash.slice(LINK.length);
  history.replaceState(null, "", "#/");
  try {
    await signIn({ code });
  } catch (error) {
    if (!hasSignedIn()) throw error;
  }
}

async function start() {
  try {
    if (location.hash.startsWith(LINK)) await useLink();
    if (hasSignedIn()) await enter();
    else showSignIn("");
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    showSignIn(error.message);
  }
}

applyTheme();
if (keepsNumbers && CSS.supports("color", "light-dark(white, black)")) {
  line.addEventListener("signed-out", (event) => showSignIn(event.detail));
  addEventListener("hashchange", () => location.hash.startsWith(LINK) && start());
  addEventListener("storage", (event) => event.key?.startsWith("toolcrib-token") && start());
  start();
} else {
  const why = "This browser is too old for the console. Use Chrome 123, Firefox 135, Safari 18.4";
  fill(app, h("main.gate", {}, notice(`${why}, or a later one.`, "bad")));
}
