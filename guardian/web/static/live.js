// Keeps an open page current, or says that it is not. An update moves no button and wipes no typed text.

import { localTimes, moment } from "./words.js";

const EVERY = 5000;
const HURRIED = 1000; // while an answer is awaited
const OLD = 3 * EVERY;
const BUTTONS = "button, .menu > summary";

let shownAt = Date.now();
let isLooking = false;
let heldBack = null; // an update that would have moved a button

function say(trouble, offer = "") {
  const news = document.getElementById("news");
  const text = trouble && `${trouble} This page is from ${moment(shownAt / 1000)}. ${offer}`.trim();
  if (news.textContent !== text) news.textContent = text;
  news.hidden = !trouble;
  document.body.classList.toggle("stale", Boolean(trouble));
  document.body.classList.toggle("live", !trouble);
  document.getElementById("pulse").textContent = trouble ? "Not live" : "Live";
  document.title = document.title.replace(/^(Not live · )?/, trouble ? "Not live · " : "");
}

// Where each button in sight is, by what it would order.
function buttonsInSight(main) {
  const places = new Map();
  for (const button of main.querySelectorAll(BUTTONS)) {
    const box = button.getBoundingClientRect();
    const isShown = button.matches("summary") || !button.closest("details:not([open])");
    if (isShown) places.set(`${button.closest("[id]").getAttribute("id")} ${button.textContent}`, box);
  }
  return places;
}

// It is laid out unseen first. A button may go, but none may shift, or take the place of another.
function wouldMoveButton(main, fresh) {
  const before = [...buttonsInSight(main)].filter(([, box]) => box.bottom > 0 && box.top < innerHeight);
  if (!before.length) return false;
  const trial = document.importNode(fresh, true);
  trial.className = "trial";
  for (const each of trial.querySelectorAll("details[id]")) each.open = document.getElementById(each.id)?.open;
  main.before(trial);
  const after = buttonsInSight(trial);
  trial.remove();
  const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  return before.some(([name, old]) => {
    const same = after.get(name);
    if (same) return Math.abs(same.top - old.top) + Math.abs(same.left - old.left) > 2;
    return [...after.values()].some((box) => overlap(box, old));
  });
}

// Whether something typed belongs to a form that is no longer there.
function wouldWipeText(main, fresh) {
  const typed = [...main.querySelectorAll("form[id] :is(input, textarea)")].filter((each) => each.value !== each.defaultValue);
  return typed.some((each) => !fresh.querySelector(`#${CSS.escape(each.form.getAttribute("id"))}`));
}

function show({ page, at }) {
  Idiomorph.morph(document.querySelector("main"), page.querySelector("main"), {
    callbacks: {
      beforeNodeMorphed(old, fresh) {
        if (old.localName === "guardian-chart") old.become(fresh);
        return !old.matches?.("guardian-chart, output, textarea, input:not([type=hidden])");
      },
      beforeAttributeUpdated: (name) => name !== "open",
    },
  });
  document.querySelector("header [name=csrf]").value = page.querySelector("header [name=csrf]").value;
  document.title = page.title;
  [shownAt, heldBack] = [at, null];
  say("");
}

async function fetchPage() {
  const options = { headers: { "X-Update": "1" }, signal: AbortSignal.timeout(2 * EVERY) };
  try {
    const reply = await fetch(location.href, options);
    return { status: reply.status, page: new DOMParser().parseFromString(await reply.text(), "text/html") };
  } catch {
    return {};
  }
}

async function update() {
  const isBusy = () => document.querySelector("[aria-busy]");
  if (document.hidden || isLooking || isBusy()) return;
  if (Date.now() - shownAt > OLD && !document.body.matches(".stale")) say("Updating.");
  isLooking = true;
  const { status, page } = await fetchPage();
  isLooking = false;
  if (isBusy()) return;
  const [main, fresh] = [document, page].map((each) => each?.querySelector("main"));
  heldBack = null;
  if (status === 401) return say("You are signed out.", "Sign in");
  if (status === 404) return say("Guardian no longer has this.");
  if (status !== 200 || !fresh) return say("Guardian does not answer.");
  localTimes(fresh);
  heldBack = { page, at: Date.now() };
  if (wouldMoveButton(main, fresh) || wouldWipeText(main, fresh)) return say("There is news.", "Show it");
  show(heldBack);
}

export function keepLive() {
  localTimes(document);
  say("");
  document.getElementById("news").addEventListener("click", (event) => {
    if (!heldBack) return;
    event.preventDefault();
    show(heldBack);
  });
  document.addEventListener("visibilitychange", update);
  (function again() {
    setTimeout(() => update().finally(again), document.querySelector("[data-hurry]") ? HURRIED : EVERY);
  })();
}
