// Shows the page that the address names.

import { get, persist, server } from "./api.js";
import { fill, h } from "./dom.js";
import { comparePage } from "./pages/compare.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { modelPage } from "./pages/model.js";
import { modelsPage } from "./pages/models.js";
import { signInPage } from "./pages/sign-in.js";
import { setToken, tokenChanges } from "./token.js";

const PAGES = [
  [/^\/jobs$/, "#/jobs", jobsPage],
  [/^\/jobs\/(\w+)$/, "#/jobs", jobPage],
  [/^\/compare\/([\w,]+)$/, "#/jobs", comparePage],
  [/^\/models$/, "#/models", modelsPage],
  [/^\/models\/(\w[\w.-]*)$/, "#/models", modelPage],
];
const TROUBLES = { 403: "Not allowed", 404: "Not found" };

const main = document.querySelector("main");
const offline = document.querySelector("#offline");
const signOut = document.querySelector("#sign-out");
let visit = new AbortController();

function showTrouble({ status, message }) {
  const back = h("a", { href: "#/" }, "Back to the start");
  const title = TROUBLES[status] ?? "Something went wrong";
  fill(main, h("section.card.alone", { role: "alert" }, h("h1", title), h("p", message), back));
}

async function showPage(signal) {
  const session = await persist(signal, () => get("session", { signal }));
  signOut.hidden = session.open;
  const may = (scope) => session.scopes.includes(scope);
  const [given, search] = location.hash.slice(1).split("?");
  const path = given.length > 1 ? given : may("train") ? "/jobs" : "/models";
  const [pattern, section, page] = PAGES.find(([each]) => each.test(path)) ?? [];
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === section ? "page" : null;
  }
  if (!page) return showTrouble({ status: 404, message: "There is no such page." });
  const query = Object.fromEntries(new URLSearchParams(search));
  await page({ main, signal, session, may, query, subject: pattern.exec(path)[1] });
}

async function navigate() {
  visit.abort();
  const own = (visit = new AbortController());
  try {
    await showPage(own.signal);
  } catch (error) {
    if (own.signal.aborted) return;
    own.abort();
    if (error.status !== 401) return showTrouble(error);
    signOut.hidden = true;
    signInPage(main);
  }
}

server.addEventListener("answered", () => (offline.hidden = true));
server.addEventListener("silent", () => (offline.hidden = false));
signOut.onclick = () => setToken("");
tokenChanges.addEventListener("change", navigate);
addEventListener("hashchange", ({ oldURL, newURL }) => {
  if (oldURL.split("?")[0] !== newURL.split("?")[0]) {
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  navigate();
});
navigate();
