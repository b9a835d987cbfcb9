// The sign-in link, busy buttons and menus. Every form works without this.

import "./charts.js";
import "./days.js";
import { keepLive } from "./live.js";

// So that the server can cut history at the visitor's midnights.
document.cookie = `guardian-zone=${Intl.DateTimeFormat().resolvedOptions().timeZone}; path=/; max-age=31536000; samesite=lax`;

function useSignInLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  history.replaceState(null, "", location.pathname + location.search);
  const form = document.getElementById("sign-in");
  if (!form) return;
  form.elements.token.value = token;
  form.submit();
}
useSignInLink();
addEventListener("hashchange", useSignInLink);

// A disabled button would not send its own value, so a busy one stays enabled and later taps are ignored.
addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (document.querySelector("[aria-busy]")) return event.preventDefault();
  event.submitter?.setAttribute("aria-busy", "true");
});
addEventListener("pageshow", () => document.querySelector("[aria-busy]")?.removeAttribute("aria-busy"));

addEventListener("click", ({ target }) => {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(target);
  target.closest(".answer")?.remove();
});
addEventListener("keydown", ({ key }) => {
  if (key !== "Escape") return;
  document.querySelector(".answer")?.remove();
  const menu = document.querySelector(".menu[open]");
  menu?.removeAttribute("open");
  menu?.querySelector("summary").focus();
});
setTimeout(() => document.querySelector(".answer.good")?.remove(), 15_000);

if (document.querySelector("main")) keepLive();
