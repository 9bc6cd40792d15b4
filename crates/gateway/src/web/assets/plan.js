// A statement's plan: a diagram of its stages, and the operators of each.

import { h, svg } from "./dom.js";
import { bytes, count, duration, plural, roughly } from "./format.js";

const BOX = { width: 184, height: 88, across: 76, down: 16, margin: 4 };

function sum(rows, name) {
  const known = rows.filter((row) => row[name] !== null);
  return known.length > 0 ? known.reduce((total, row) => total + row[name], 0) : null;
}

/** Each stage has its operators, those at its top, and the stage that reads its rows. */
function toStages(operators) {
  const byId = new Map(operators.map((operator) => [operator.id, operator]));
  return [...Map.groupBy(operators, ({ stage }) => stage)]
    .sort(([a], [b]) => b - a)
    .map(([number, members]) => {
      const tops = members.filter(({ parent_id }) => byId.get(parent_id)?.stage !== number);
      return {
        number,
        members,
        tops,
        reader: byId.get(tops[0].parent_id)?.stage,
        tasks: members[0].tasks,
        rows: members.find(({ output_rows }) => output_rows !== null)?.output_rows,
        time: sum(members, "compute_ms"),
        spill: sum(members, "spilled_bytes"),
      };
    });
}

/** Gives each stage a `depth` below the result, and a `lane` that is level with its first input. */
function arrange(stages) {
  let lanes = 0;
  const place = (stage, depth) => {
    Object.assign(stage, { depth, lane: lanes });
    const inputs = stages.filter(({ reader }) => reader === stage.number);
    inputs.forEach((input) => place(input, depth + 1));
    if (inputs.length === 0) lanes += 1;
  };
  stages.filter(({ reader }) => reader === undefined).forEach((stage) => place(stage, 0));
  return { lanes, deepest: Math.max(...stages.map(({ depth }) => depth)) };
}

const shortName = ({ name }) => name.replace(/Exec$/, "");

const share = (value, max) =>
  h("progress", { class: "share", value: value ?? 0, max, "aria-hidden": "true" });

function goTo(number) {
  const heading = document.getElementById(`stage-${number}`);
  heading.scrollIntoView({ block: "start" });
  heading.focus();
}

const stageLink = (number) => h("button", { class: "link", onclick: () => goTo(number) }, `stage ${number}`);

function diagram(stages) {
  const { lanes, deepest } = arrange(stages);
  const slowest = Math.max(...stages.map(({ time }) => time)) || 1;
  const x = ({ depth }) => BOX.margin + (deepest - depth) * (BOX.width + BOX.across);
  const y = ({ lane }) => BOX.margin + lane * (BOX.height + BOX.down);
  const edge = (stage) => {
    const reader = stages.find(({ number }) => number === stage.reader);
    if (!reader) return null;
    const [left, right] = [x(stage) + BOX.width, x(reader)];
    const [from, to] = [y(stage) + BOX.height / 2, y(reader) + BOX.height / 2];
    return [
      svg("path", { d: `M${left},${from}H${right - 22}V${to}H${right - 1}m-6,-4l6,4l-6,4` }),
      svg("text", { x: left + 7, y: from - 6 }, roughly(stage.rows)),
    ];
  };
  const box = (stage) => {
    const busiest = stage.members.reduce((most, next) => (next.compute_ms > most.compute_ms ? next : most));
    const button = h(
      "button",
      { class: "stage-box", onclick: () => goTo(stage.number) },
      h("span", {}, h("strong", {}, `Stage ${stage.number}`), h("small", {}, plural(stage.tasks, "task"))),
      h("small", { class: "clipped" }, shortName(busiest)),
      h(
        "span",
        {},
        duration(stage.time),
        stage.spill > 0 && h("small", { class: "spill" }, `${bytes(stage.spill)} spilled`),
      ),
      share(stage.time, slowest),
    );
    return svg("foreignObject", { x: x(stage), y: y(stage), width: BOX.width, height: BOX.height }, button);
  };
  const width = x({ depth: 0 }) + BOX.width + BOX.margin;
  const height = y({ lane: lanes }) - BOX.down + BOX.margin;
  const drawing = svg(
    "svg",
    { width, height, role: "group", "aria-label": "Stages" },
    stages.map(edge),
    stages.map(box),
  );
  return h("div", { class: "card scrolls diagram" }, drawing);
}

function stageCard(stage, inputsOf, slowest) {
  // Only a fork is indented, so that a long chain of operators stays readable.
  const branch = (operator) => {
    const [own, others] = [true, false].map((isOwn) =>
      inputsOf(operator).filter((input) => (input.stage === stage.number) === isOwn),
    );
    const name = [
      h("strong", {}, shortName(operator)),
      " ",
      h("span", { class: "sql note" }, operator.detail),
    ];
    const row = h(
      "div",
      { class: "operator" },
      h(
        "div",
        {},
        h("details", {}, h("summary", { class: "clipped" }, name)),
        others.map((input) => h("span", { class: "note" }, "from ", stageLink(input.stage))),
      ),
      h("span", { title: "Rows" }, count(operator.output_rows)),
      h("span", { title: "Time" }, duration(operator.compute_ms)),
      share(operator.compute_ms, slowest),
      h(
        "span",
        { title: "Spill", class: operator.spilled_bytes > 0 && "spill" },
        bytes(operator.spilled_bytes),
      ),
    );
    return [
      row,
      own.length === 1 ? branch(own[0]) : own.map((input) => h("div", { class: "fork" }, branch(input))),
    ];
  };
  const about = [
    plural(stage.tasks, "task"),
    stage.reader !== undefined && [", to ", stageLink(stage.reader)],
  ];
  return h(
    "section",
    { class: "card scrolls stage", "data-key": `stage-${stage.number}` },
    h(
      "header",
      { class: "operator" },
      h(
        "div",
        {},
        h("h3", { id: `stage-${stage.number}`, tabindex: -1 }, `Stage ${stage.number}`),
        h("span", {}, about),
      ),
      ["Rows", "Time", "", "Spill"].map((title) => h("span", {}, title)),
    ),
    stage.tops.map(branch),
  );
}

export function plan(operators) {
  const stages = toStages(operators);
  const byParent = Map.groupBy(operators, ({ parent_id }) => parent_id);
  const inputsOf = ({ id }) => byParent.get(id) ?? [];
  const slowest = Math.max(...operators.map(({ compute_ms }) => compute_ms)) || 1;
  const cut =
    operators[0].total > operators.length &&
    ` Only the first ${count(operators.length)} operators are drawn.`;
  return h(
    "div",
    {},
    h(
      "p",
      { class: "note" },
      "Each operator reads from those below it. Time is time spent computing, over all tasks.",
      cut,
    ),
    stages.length > 1 && diagram(stages),
    stages.map((stage) => stageCard(stage, inputsOf, slowest)),
  );
}
