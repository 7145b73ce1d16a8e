import { Refusal, signIn } from "../gateway.js";
import { whileBusy } from "../parts/buttons.js";
import { described } from "../parts/data.js";
import { fill, h } from "../parts/dom.js";
import { notice } from "../parts/feedback.js";
import { logo } from "../parts/icons.js";

export function signInPage(why, enter) {
  const problem = h("div.complaint", {}, why && notice(why, "bad"));
  const key = h("input", {
    id: "key",
    type: "password",
    autocomplete: "current-password",
    required: true,
  });
  const submit = h("button.button.primary", {}, "Sign in");

  async function attempt() {
    try {
      await signIn({ key: key.value });
      await enter();
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      fill(problem, notice(error.message, "bad"));
      key.select();
    }
  }

  function onsubmit(event) {
    event.preventDefault();
    whileBusy(submit, attempt);
  }

  const where = "Or open the link that `toolcrib serve` printed. The first key is in `admin.key`";
  const advice = h("p.hint", {}, described(`${where}, in the gateway's data directory.`));
  const field = h("div.field", {}, h("label", { for: "key" }, "Key"), key);
  const title = h("h1", {}, "Sign in to Toolcrib");
  return h(
    "main.gate",
    {},
    h("form.card", { onsubmit }, logo(), title, problem, field, submit, advice),
  );
}
