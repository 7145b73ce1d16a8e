import { h } from "./dom.js";

const PATHS = {
  overview: "M4 20V11M10 20V4M16 20v-6M21 20H3",
  toolkits: "M3 8h18v11H3zM9 8V5h6v3M3 13h18M9 11.5v3M15 11.5v3",
  tools: "M4 5h16v14H4zM8 10l2.5 2L8 14M13 14.5h3",
  approvals: "M12 3l7 3v6c0 4-3 7.5-7 9-4-1.5-7-5-7-9V6zM9 12l2.2 2.2L15 10",
  runs: "M4 6h8M8 12h10M14 18h6",
  audit: "M6 3h12v18H6zM9 8h6M9 12h6M9 16h3",
  workers: "M7 7h10v10H7zM10 3v4M14 3v4M10 17v4M14 17v4M3 10h4M3 14h4M17 10h4M17 14h4",
  leave: "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
  theme: "M12 4a8 8 0 1 0 0 16 8 8 0 0 0 0-16v16M12 9l4-3.5M12 14l7-6M12 19l8-7",
  add: "M12 5v14M5 12h14",
  close: "M6 6l12 12M18 6L6 18",
  copy: "M9 9h11v11H9zM15 5.5V4H4v11h1.5",
  search: "M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14M16 16l4.5 4.5",
  back: "M14 6l-6 6 6 6",
  link: "M10 14l4-4M8 11l-3 3a3.5 3.5 0 0 0 5 5l3-3M16 13l3-3a3.5 3.5 0 0 0-5-5l-3 3",
  download: "M12 4v11M7.5 11l4.5 4.5 4.5-4.5M5 20h14",
};

export const icon = (name) =>
  h("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, h("path", { d: PATHS[name] }));

export const logo = () => h("img.logo", { src: "console/static/logo.svg", alt: "" });

/** As an image, a plugin's SVG runs no script and loads nothing. */
export function toolkitIcon({ name, icon_svg }) {
  const initial = h("span", {}, name[0].toUpperCase());
  const src = `data:image/svg+xml,${encodeURIComponent(icon_svg)}`;
  const image = icon_svg && h("img", { src, alt: "", onerror: () => image.replaceWith(initial) });
  return h("span.emblem", { "aria-hidden": "true" }, image || initial);
}
