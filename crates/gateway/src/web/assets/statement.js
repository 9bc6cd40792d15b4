// One statement, with its plan.

import { read } from "./api.js";
import { badge, empty, facts, h, patch, progress } from "./dom.js";
import { bytes, count, duration, moment } from "./format.js";
import { plan } from "./plan.js";
import { cancelButton, isActive } from "./statements.js";

function summary(row) {
  const session = h("a", { href: `#/statements?session=${row.session_id}` }, row.session_id);
  return [
    h(
      "div",
      { class: "toolbar" },
      h("div", { class: "actions" }, h("h1", {}, "Statement"), badge(row.state), progress(row)),
      cancelButton(row),
    ),
    h("pre", { class: "card source", tabindex: 0 }, row.statement),
    row.statement.includes("?") &&
      h("p", { class: "note" }, "Strings are kept as ?, since they may hold secrets."),
    h("p", { class: "problem", hidden: row.state !== "failed" && "" }, row.error),
    facts([
      ["User", row.user_name],
      ["Session", session],
      ["Pool", row.pool],
      ["Submitted", moment(row.submitted)],
      ["Queued", duration(row.queued_ms)],
      ["Time", duration(row.elapsed_ms)],
      ["Rows", count(row.result_rows)],
      ["Spill", bytes(row.spilled_bytes)],
      ["Attempts", row.attempts > 1 && row.attempts],
    ]),
  ];
}

function noPlan(row) {
  const hidden =
    "Only admins see the plan of a statement that reads a table which its user may not read whole.";
  if (isActive(row))
    return empty("No plan yet", "It is drawn once the statement starts to run one. ", hidden);
  return empty("No plan", "The statement ran no query, or ended before it could. ", hidden);
}

export function statementView({ id }) {
  const element = h("div");
  const back = h("a", { href: "#/statements" }, "Go to the statements");
  let hasEnded = false;
  let misses = 0;
  async function refresh() {
    if (hasEnded) return false;
    const [row] = await read("statement", { id });
    if (!row) {
      const why = "It has left the history, read only system tables, or is another user's or coordinator's. ";
      patch(element, empty("No such statement", why, back));
      // A statement is listed only once it is half a second old.
      return ++misses < 3;
    }
    const operators = await read("operators", { id });
    patch(element, summary(row), h("h2", {}, "Plan"), operators.length > 0 ? plan(operators) : noPlan(row));
    hasEnded = !isActive(row);
    return !hasEnded;
  }
  return { title: "Statement", element, refresh };
}
