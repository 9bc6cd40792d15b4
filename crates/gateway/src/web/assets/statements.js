// The list of running, queued and past statements.

import { cancel, read } from "./api.js";
import { $, badge, choices, empty, h, patch, progress, say, table } from "./dom.js";
import { bytes, count, duration, moment } from "./format.js";

const STATES = ["running", "queued", "finished", "failed", "cancelled"];
const PAGE_ROWS = 100;
const TYPING_PAUSE_MS = 250;

export const isActive = ({ state }) => state === "running" || state === "queued";

/** Asks for the current view to be read again now. */
const markStale = () => dispatchEvent(new Event("stale"));

export function cancelButton(statement) {
  return isActive(statement) && h("button", { onclick: () => confirmCancel(statement) }, "Cancel");
}

function confirmCancel({ id, user_name, statement }) {
  const dialog = $("#cancel");
  const problem = $("#cancel .problem");
  $("#cancel h2").textContent = `Cancel this statement of ${user_name}?`;
  $("#cancel pre").textContent = statement;
  say(problem, null);
  $("#cancel [value=keep]").onclick = () => dialog.close();
  $("#cancel [value=cancel]").onclick = () =>
    cancel(id)
      .then(
        () => dialog.close(),
        (error) => say(problem, error.message),
      )
      .finally(markStale);
  dialog.showModal();
}

const COLUMNS = [
  { title: "State", cell: (row) => [badge(row.state), progress(row)] },
  {
    title: "Statement",
    class: "wide",
    cell: (row) => [
      h("a", { class: "sql clipped", href: `#/statements/${row.id}` }, row.statement),
      row.state === "failed" && h("span", { class: "clipped reason" }, row.error),
    ],
  },
  { title: "User", cell: (row) => row.user_name },
  { title: "Submitted", cell: (row) => moment(row.submitted) },
  { title: "Time", class: "number", cell: (row) => duration(row.elapsed_ms) },
  { title: "Rows", class: "number", cell: (row) => count(row.result_rows) },
  { title: "Spill", class: "number", cell: (row) => bytes(row.spilled_bytes) },
  { title: h("span", { class: "unseen" }, "Actions"), class: "action", cell: cancelButton },
];

const filter = { state: "", text: "", session: "", page: 0 };
const [tabs, list] = [h("div"), h("div")];
let typing;

const search = h("input", {
  type: "search",
  placeholder: "Filter by text or user",
  "aria-label": "Filter by text or user",
  oninput() {
    history.replaceState(null, "", address({ text: search.value }));
    Object.assign(filter, { text: search.value, page: 0 });
    clearTimeout(typing);
    typing = setTimeout(markStale, TYPING_PAUSE_MS);
  },
});

function address(change) {
  const given = Object.entries({ ...filter, page: 0, ...change }).filter(([, value]) => value);
  return `#/statements?${new URLSearchParams(given)}`;
}

function stateTabs(counts) {
  const tab = (state) => {
    const label = [state || "all", h("b", {}, count(total(counts, state)))];
    return [label, address({ state }), state === filter.state];
  };
  return choices("States", ["", ...STATES].map(tab));
}

function total(counts, state) {
  return counts.reduce((sum, row) => sum + (!state || row.state === state ? row.n : 0), 0);
}

function nothing() {
  const { state, text, session, page } = filter;
  if (text || session || page)
    return empty("No statement matches", h("a", { href: "#/statements" }, "Show all"));
  if (state) return empty(`No ${state} statements`, "They will show here as they come.");
  return empty(
    "No statements yet",
    "Connect with beeline or skep sql, or ",
    h("a", { href: "#/sql" }, "run one here"),
    ".",
  );
}

function pager(all) {
  const first = filter.page * PAGE_ROWS;
  const last = Math.min(first + PAGE_ROWS, all);
  return h(
    "p",
    { class: "actions note" },
    `${count(first + 1)} to ${count(last)} of ${count(all)}`,
    first > 0 && h("a", { href: address({ page: filter.page - 1 }) }, "Newer"),
    last < all && h("a", { href: address({ page: filter.page + 1 }) }, "Older"),
  );
}

async function refresh() {
  const asked = JSON.stringify(filter);
  const { state, text, session, page } = filter;
  const counts = await read("counts", { text, session });
  const rows = await read("statements", { text, session, state, limit: PAGE_ROWS, offset: page * PAGE_ROWS });
  if (asked !== JSON.stringify(filter)) return false;
  const everySession = h("a", { href: address({ session: "" }) }, "Show every session");
  patch(tabs, stateTabs(counts));
  patch(
    list,
    session !== "" && h("p", { class: "note" }, `Only session ${session}. `, everySession),
    rows.length > 0 ? table("Statements", COLUMNS, rows) : nothing(),
    rows.length > 0 && total(counts, state) > PAGE_ROWS && pager(total(counts, state)),
  );
  return counts.some(isActive);
}

const view = {
  title: "Statements",
  element: h("div", {}, h("h1", {}, "Statements"), h("div", { class: "toolbar" }, tabs, search), list),
  refresh,
};

export function statementsView({ query }) {
  for (const name of ["state", "text", "session"]) filter[name] = query.get(name) ?? "";
  filter.page = Math.max(Number.parseInt(query.get("page")) || 0, 0);
  search.value = filter.text;
  return view;
}
