// The executors, and how their number has followed the load.

import { read } from "./api.js";
import { chart } from "./chart.js";
import { badge, choices, empty, h, patch, table } from "./dom.js";
import { count, moment } from "./format.js";

const RANGES = new Map([
  [15, "15 minutes"],
  [60, "1 hour"],
  [360, "6 hours"],
]);
const POINTS = 300;
const COLUMNS = [
  { title: "Name", cell: (row) => row.name },
  { title: "Address", cell: (row) => h("span", { class: "sql" }, row.address) },
  { title: "State", cell: (row) => badge(row.state) },
  { title: "Joined", cell: (row) => moment(row.joined) },
  { title: "Cores", class: "number", cell: (row) => count(row.cores) },
  { title: "Statements", class: "number", cell: (row) => count(row.statements) },
];

export function executorsView({ query }) {
  const minutes = [...RANGES.keys()].find((range) => String(range) === query.get("minutes")) ?? 15;
  const range = ([length, label]) => [label, `#/executors?minutes=${length}`, length === minutes];
  const [list, charts] = [h("div"), h("div")];
  async function refresh() {
    const executors = await read("executors");
    const [{ now }] = await read("now");
    const from = now - minutes * 60_000;
    const samples = await read("samples", { from, step: (now - from) / POINTS });
    const frame = { from, to: now, width: charts.clientWidth };
    const none = empty(
      "No executors",
      "Statements run on the coordinator, or start executors when they need them.",
    );
    patch(list, executors.length > 0 ? table("Executors", COLUMNS, executors) : none);
    patch(
      charts,
      samples.length > 0
        ? [
            chart("Executors", ["executors"], samples, frame),
            chart("Statements", ["running", "queued"], samples, frame),
          ]
        : empty("No samples yet", "The first is taken soon after the server starts."),
    );
  }
  const toolbar = h(
    "div",
    { class: "toolbar" },
    h("h2", {}, "Scaling"),
    choices("Range", [...RANGES].map(range)),
  );
  return {
    title: "Executors",
    element: h("div", { class: "executors" }, h("h1", {}, "Executors"), list, toolbar, charts),
    refresh,
  };
}
