// Light or dark: the system's choice, until the user picks the other.

import { iconButton } from "./buttons.js";

const KEY = "toolcrib-theme";

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(KEY) ?? "";
}

export function themeButton() {
  return iconButton("theme", "Switch between light and dark", () => {
    if (localStorage.getItem(KEY)) localStorage.removeItem(KEY);
    else
      localStorage.setItem(
        KEY,
        matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark",
      );
    applyTheme();
  });
}
