// The open sessions.

import { read } from "./api.js";
import { h, patch, table } from "./dom.js";
import { count, duration, moment, plural } from "./format.js";

const PROTOCOLS = { hiveserver2: "HiveServer2", flight_sql: "Flight SQL", web: "Web page" };
const COLUMNS = [
  { title: "Session", cell: ({ id }) => h("a", { class: "sql", href: `#/statements?session=${id}` }, id) },
  { title: "User", cell: (row) => row.user_name },
  { title: "Protocol", cell: (row) => PROTOCOLS[row.protocol] ?? row.protocol },
  { title: "Client", cell: (row) => row.client },
  { title: "Database", cell: (row) => row.current_database },
  { title: "Opened", cell: (row) => moment(row.opened) },
  { title: "Idle", class: "number", cell: (row) => duration(row.idle_ms) },
  { title: "Statements", class: "number", cell: (row) => count(row.statements) },
];

export function sessionsView() {
  const list = h("div");
  async function refresh() {
    const rows = await read("sessions");
    const total = rows[0]?.total ?? 0;
    const shown = total > rows.length ? ` These are the newest ${count(rows.length)}.` : "";
    const note = `${plural(total, "open session")}, counting this page's.${shown}`;
    patch(list, h("p", { class: "note" }, note), table("Sessions", COLUMNS, rows));
  }
  return { title: "Sessions", element: h("div", {}, h("h1", {}, "Sessions"), list), refresh };
}
