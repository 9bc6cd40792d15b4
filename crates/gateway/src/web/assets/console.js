// The SQL box. It lasts as long as the tab, so a script goes on while another view is shown.

import { isSessionGone, sqlBox } from "./api.js";
import { badge, h, patch, progress } from "./dom.js";
import { duration } from "./format.js";
import { failure, locate, outcome, resultTable } from "./results.js";

const MOST_REPORTS = 20;
const SESSION_ENDED =
  "The session has ended, and with it its database, settings and temporary tables. Nothing was run. " +
  "Run again to start a new one.";

const editor = h("textarea", {
  "aria-label": "SQL",
  placeholder: "SHOW DATABASES",
  spellcheck: "false",
  autocapitalize: "none",
  oninput: () => (sessionStorage.draft = editor.value),
  onkeydown(event) {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    run();
  },
});
const runButton = h("button", { class: "primary", onclick: run }, "Run");
const stopButton = h("button", { disabled: "", onclick: stop }, "Cancel");
const reports = h("div", { class: "reports" });
let isRunning = false;
/** The selection that shows an error, which the user did not mean to run alone. */
let marked = null;

const complain = (message) => reports.append(h("p", { class: "problem", role: "alert" }, message));

function stop() {
  sqlBox.call("stop").catch((error) => complain(error.message));
}

/** What is shown of one statement of the script. */
class Report {
  #began = performance.now();
  #status = h("span", { class: "actions", role: "status" }, badge("running"));
  #clock = h("span", { class: "note" });
  #log = h("pre", { class: "note", hidden: "" });
  #element;

  constructor({ id, start, end }, script) {
    this.range = { start, end };
    const link = h(
      "a",
      { class: "sql clipped", href: `#/statements/${id}` },
      script.slice(start, end).slice(0, 300),
    );
    this.#element = h(
      "section",
      {},
      h("header", { class: "actions" }, this.#status, this.#clock, link),
      this.#log,
    );
    reports.append(this.#element);
    if (reports.childElementCount > MOST_REPORTS) reports.firstChild.remove();
  }

  advance({ is_queued, fraction, log }) {
    const state = is_queued ? "queued" : "running";
    patch(this.#status, badge(state), progress({ state, progress: fraction }));
    this.#clock.textContent = duration(Math.round(performance.now() - this.#began));
    this.#log.append(log.map((line) => `${line}\n`).join(""));
    this.#log.hidden &&= log.length === 0;
  }

  end(state, summary, body) {
    this.#status.replaceChildren(badge(state), summary);
    this.#element.append(h("div", {}, body));
  }
}

function fail(report, error, script) {
  const isCancel = error.class === "OPERATION_CANCELED";
  if (!report) return complain(isCancel ? "The rest of the script was cancelled." : error.message);
  if (isCancel) return report.end("cancelled", "");
  const place = locate(error.message, script, report.range);
  report.end("failed", "", failure(error, script, place));
  if (place && editor.value === script) {
    editor.focus();
    editor.setSelectionRange(place.from, place.to);
    marked = `${place.from}-${place.to}`;
  }
}

async function run() {
  if (isRunning) return;
  const { value: script, selectionStart: from, selectionEnd: to } = editor;
  const isPart = from < to && marked !== `${from}-${to}`;
  // Spaces keep the offsets that the server reports those of the whole text.
  const sql = isPart ? " ".repeat(from) + script.slice(from, to) : script;
  let report = null;
  reports.replaceChildren();
  isRunning = true;
  runButton.ariaDisabled = true;
  try {
    for await (const event of sqlBox.run(sql)) {
      stopButton.disabled = false;
      if (event.event === "started") report = new Report(event, script);
      else if (event.event === "progress") report.advance(event);
      else {
        if (event.event === "failed") fail(report, event, script);
        else report.end("finished", outcome(event), event.result && resultTable(event.result));
        report = null;
      }
    }
    if (!reports.hasChildNodes()) reports.append(h("p", { class: "note" }, "There is no statement to run."));
  } catch (error) {
    report?.end("unknown", "");
    complain(isSessionGone(error) ? SESSION_ENDED : error.message);
  } finally {
    if (document.activeElement === stopButton) editor.focus();
    isRunning = false;
    runButton.ariaDisabled = null;
    stopButton.disabled = true;
  }
}

editor.value = sessionStorage.draft ?? "";
addEventListener("beforeunload", (event) => isRunning && event.preventDefault());

const hint = h(
  "span",
  { class: "note" },
  h("kbd", {}, "Ctrl"),
  " ",
  h("kbd", {}, "Enter"),
  " runs the selection, or all",
);
const view = {
  title: "SQL",
  element: h(
    "div",
    {},
    h("h1", {}, "SQL"),
    editor,
    h("div", { class: "actions" }, runButton, stopButton, hint),
    reports,
  ),
};

export const consoleView = () => view;
