// Shows the page that the address names.
//
// A page is made from the subject in its address, and lasts until that changes. It is
// { load(signal, show), view(data), title(data) }, where `show` puts data on the screen before
// `load` has ended. It may also have everySeconds(data), as in follow.js; errorView(error), for its
// own words on a failure; and `ignoresQuery`, if the query does not change what it loads.

import { comparePage } from "./pages/compare.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { modelPage } from "./pages/model/page.js";
import { modelsPage } from "./pages/models.js";
import { signInPage } from "./pages/sign-in.js";
import { may, openSession, session } from "./server/calls.js";
import { follow, pause, stopFollowing } from "./server/follow.js";
import { Refusal, connection } from "./server/http.js";
import { setToken, tokenChanges } from "./server/token.js";
import { dialog, dismiss } from "./ui/dialog.js";
import { h } from "./ui/dom.js";
import { sentence } from "./ui/format.js";
import { MODELS_LINK, currentPath, jobsLink } from "./ui/links.js";
import { mount, redraw } from "./ui/screen.js";
import { hideToast, toast } from "./ui/toast.js";
import { button, deadEnd, empty, link } from "./ui/widgets.js";

const unknownPage = () => ({
  load: () => Promise.reject(new Refusal(404, "there is no such page")),
});

const PAGES = [
  [/^(?:#\/?(?:models)?)?$/, "Models", modelsPage],
  [/^#\/models\/(\w[\w.-]*)(?:\/\w+)?$/, "Models", modelPage],
  [/^#\/jobs$/, "Jobs", jobsPage],
  [/^#\/jobs\/(\w+)$/, "Jobs", jobPage],
  [/^#\/compare\/([\w,]+)$/, "Jobs", comparePage],
  [/^/, "", unknownPage],
];
const TYPING_SECONDS = 0.2; // a search reads a whole list, so it waits for the next letter
const ERROR_TITLES = { 403: "Not allowed", 404: "Not found" };

/** The open page: { page, key, section, data, error }. */
let visit = {};
let signingIn = new AbortController();
let signedIn = false;

function signIn() {
  stopFollowing();
  dismiss();
  hideToast();
  signedIn = false;
  visit = { page: signInPage(), key: "sign-in", data: {} };
  redraw().then(() => document.querySelector("main input")?.focus());
}

/** Another page or tab starts at its top. A change of the query alone keeps the place. */
function notePath() {
  if (visit.path !== currentPath()) scrollTo(0, 0);
  visit.path = currentPath();
}

function open(make, subject, section, key) {
  if (visit.key) document.querySelector("main").focus({ preventScroll: true });
  hideToast();
  visit = { page: make(subject), key, section };
}

function navigate(event) {
  if (!signedIn) return;
  const [pattern, section, make] = PAGES.find(([each]) => each.test(currentPath()));
  const subject = pattern.exec(currentPath())[1];
  const key = `${make.name} ${subject}`;
  dismiss();
  if (key !== visit.key) open(make, subject, section, key);
  else if (visit.page.ignoresQuery) return redraw();
  notePath();
  const own = visit;
  const show = ({ data = own.data, error }) => {
    if (error?.status === 401) return signIn();
    Object.assign(own, { data, error });
    redraw();
  };
  redraw();
  const source = {
    load: (signal) => own.page.load(signal, (data) => show({ data })),
    everySeconds: () => own.page.everySeconds?.(own.data) ?? Infinity,
    show,
  };
  follow(source, event?.detail?.typing ? TYPING_SECONDS : 0);
}

/** Nothing that another token was shown stays on the screen. */
async function start() {
  signingIn.abort();
  const { signal } = (signingIn = new AbortController());
  stopFollowing();
  dismiss();
  [visit, signedIn] = [{}, false];
  while (!signedIn && !signal.aborted) {
    redraw();
    try {
      await openSession(signal);
      signedIn = true;
    } catch (error) {
      if (signal.aborted) return;
      if (error.status === 401) return signIn();
      if (!error.transient) visit = { error };
      redraw();
      await pause(1);
    }
  }
  navigate();
}

function topBar() {
  const section = (name, href) =>
    h("a", { href, "aria-current": name === visit.section && "page" }, name);
  const logo = h("img", { src: "static/icon.svg", alt: "", width: 24, height: 24 });
  return h(
    "header.top",
    h("a.brand", { href: MODELS_LINK, "aria-label": "Separatrix" }, logo, h("span", "Separatrix")),
    h(
      "nav",
      { "aria-label": "Sections" },
      signedIn && [section("Models", MODELS_LINK), may("ListJobs") && section("Jobs", jobsLink())],
    ),
    signedIn && !session.open && button("Sign out", () => setToken("")),
  );
}

function content({ page, data, error }) {
  const title = error
    ? (ERROR_TITLES[error.status] ?? "Something went wrong")
    : data && page.title(data);
  document.title = title ? `${title} · Separatrix` : "Separatrix";
  if (!error) return data ? page.view(data) : empty("Loading…");
  return (
    page?.errorView?.(error) ||
    deadEnd(title, sentence(error.message), link(MODELS_LINK, "All models"))
  );
}

mount(document.querySelector("#screen"), () => [
  topBar(),
  connection.offline &&
    h(
      "p.offline",
      { role: "status" },
      "Disconnected from the server. This page will catch up when it is back.",
    ),
  h("main", { tabindex: -1 }, h("div.stack", { key: visit.key }, content(visit))),
  toast(),
  dialog(),
]);
tokenChanges.addEventListener("change", start);
addEventListener("hashchange", navigate);
start();
