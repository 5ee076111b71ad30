// @ts-check
/// <reference lib="dom" />

// Keeps parts of a page up to date. The server renders every part, and each page works without this script.

/** The most events that a page keeps while it follows a stream. */
const MOST_EVENTS = 1000;

/** @param {number} milliseconds @returns {Promise<void>} */
const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/**
 * Loads the newer form of a part of the page. It keeps trying while the server is busy or away.
 * @param {string} address @param {string} id @param {(problem: string) => void} report
 * @returns {Promise<HTMLElement | null>} Null if the subject can no longer see the part.
 */
async function load(address, id, report) {
  for (;;) {
    try {
      const response = await fetch(address);
      if (response.status !== 429 && response.status < 500) {
        const page = new DOMParser().parseFromString(await response.text(), "text/html");
        return response.ok ? page.getElementById(id) : null;
      }
      report("The server is busy. Trying again.");
    } catch {
      report("The server cannot be reached. Trying again.");
    }
    await sleep(2000);
  }
}

/** Replaces a part for as long as it says that it will change. @param {HTMLElement} part @returns {Promise<void>} */
async function refresh(part) {
  for (let wait = 300; part.dataset.refresh; wait = Math.min(2 * wait, 3000)) {
    await sleep(wait);
    const newer = await load(part.dataset.refresh, part.id, () => {});
    if (!newer) return;
    // A form that someone has opened is not taken from under their hands.
    if (part.querySelector("details[open]")) continue;
    part.replaceWith(newer);
    part = newer;
  }
}

/** Adds a stream's new events to its list. @param {HTMLElement} list @param {HTMLElement} status @returns {Promise<void>} */
async function follow(list, status) {
  for (let address = list.dataset.follow; address; await sleep(200)) {
    status.textContent = "Live: new events appear here.";
    const newer = await load(address, list.id, (problem) => (status.textContent = problem));
    const isAtEnd = status.getBoundingClientRect().top < innerHeight;
    const events = [...(newer?.children ?? [])];
    list.append(...events);
    while (isAtEnd && list.children.length > MOST_EVENTS) list.firstElementChild?.remove();
    if (isAtEnd && events.length > 0) status.scrollIntoView({ block: "nearest" });
    address = list.children.length > 2 * MOST_EVENTS ? undefined : newer?.dataset.follow;
  }
  status.textContent = "No longer live. Load the page again to go on.";
}

for (const part of document.querySelectorAll("[data-refresh]")) {
  if (part instanceof HTMLElement) void refresh(part);
}
const events = document.getElementById("events");
const following = document.getElementById("following");
if (events && following) void follow(events, following);
