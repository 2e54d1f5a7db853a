// The Prometheus rules of Grafana's dashboard-linter, under its names, applied to every panel type.

import * as dashboard from "@grafana/grafana-foundation-sdk/dashboard";
import { Dataquery } from "@grafana/grafana-foundation-sdk/prometheus";
import * as units from "@grafana/grafana-foundation-sdk/units";
import { SyntaxNode } from "@lezer/common";
import { parser } from "@prometheus-io/lezer-promql";

type Rules<Subject> = Record<string, (subject: Subject) => boolean>;

interface Selector {
  metric: string;
  matchers: string[];
  /** The range, and the function that takes it. */
  range?: string;
  call?: string;
}

interface Query {
  isValid: boolean;
  selectors: Selector[];
}

/** Stands for $__rate_interval, which is not PromQL. */
const RATE_INTERVAL = "987654s";
const UNITS = new Set<unknown>(Object.values(units));

function parse(expr: string): Query {
  const text = expr.replaceAll("$__rate_interval", RATE_INTERVAL);
  const source = (node: SyntaxNode | null | undefined): string | undefined =>
    node ? text.slice(node.from, node.to) : undefined;
  const query: Query = { isValid: true, selectors: [] };
  parser.parse(text).iterate({
    enter({ type, node }) {
      if (type.isError) query.isValid = false;
      if (type.name !== "VectorSelector") return;
      const matrix = node.parent?.name === "MatrixSelector" ? node.parent : undefined;
      const argument = matrix?.parent?.name === "OffsetExpr" ? matrix.parent : matrix;
      const matchers = node.getChild("LabelMatchers")?.getChildren("UnquotedLabelMatcher") ?? [];
      query.selectors.push({
        metric: source(node.getChild("Identifier")) ?? "",
        matchers: matchers.map((matcher) => source(matcher) ?? ""),
        range: source(matrix)?.match(/\[([^[]*)\]$/)?.[1],
        call: source(argument?.parent?.parent?.getChild("FunctionIdentifier")),
      });
    },
  });
  return query;
}

function variablesOf(board: dashboard.Dashboard, type: string): dashboard.VariableModel[] {
  return (board.templating.list ?? []).filter((variable) => variable.type === type);
}

function usesVariableDatasource({ datasource }: { datasource?: { uid?: string } }): boolean {
  return datasource?.uid === "$datasource" || datasource?.uid === "${datasource}";
}

function hasLabelVariable(board: dashboard.Dashboard, label: string): boolean {
  const found = variablesOf(board, "query").find(({ name }) => name === label.toLowerCase());
  return (
    found?.label === label &&
    !!found.multi &&
    found.allValue === ".+" &&
    usesVariableDatasource(found)
  );
}

const DASHBOARD_RULES: Rules<dashboard.Dashboard> = {
  "template-datasource-rule": (board) =>
    variablesOf(board, "datasource")
      .map(({ name, label }) => `${name}/${label}`)
      .join() === "datasource/Data source",
  "template-job-rule": (board) => hasLabelVariable(board, "Job"),
  "template-instance-rule": (board) => hasLabelVariable(board, "Instance"),
  "template-label-promql-rule": (board) =>
    variablesOf(board, "query").every(({ query }) => {
      const series = /^label_values\((.+), \w+\)$/.exec(String(query));
      return series && parse(series[1]).isValid;
    }),
  "template-on-time-change-reload-rule": (board) =>
    variablesOf(board, "query").every(
      ({ refresh }) => refresh === dashboard.VariableRefresh.OnTimeRangeChanged,
    ),
  "uneditable-dashboard": (board) => board.editable === false,
};

const PANEL_RULES: Rules<dashboard.Panel> = {
  "panel-datasource-rule": usesVariableDatasource,
  "panel-title-description-rule": (panel) => !!panel.title && !!panel.description,
  "panel-units-rule": ({ fieldConfig }) => {
    const overrides = fieldConfig?.overrides.flatMap(({ properties }) => properties) ?? [];
    const overriding = overrides.filter(({ id }) => id === "unit").map(({ value }) => value);
    return [fieldConfig?.defaults.unit, ...overriding].every((unit) => UNITS.has(unit));
  },
  "panel-no-targets-rule": (panel) => !!panel.targets?.length,
};

function everySelector(holds: (selector: Selector) => boolean): (query: Query) => boolean {
  return (query) => query.selectors.every(holds);
}

function everySelectorHas(matcher: string): (query: Query) => boolean {
  return everySelector(({ matchers }) => matchers.includes(matcher));
}

const TARGET_RULES: Rules<Query> = {
  "target-promql-rule": (query) => query.isValid,
  "target-rate-interval-rule": everySelector(
    ({ call = "", range }) => !["rate", "irate"].includes(call) || range === RATE_INTERVAL,
  ),
  "target-job-rule": everySelectorHas('job=~"$job"'),
  "target-instance-rule": everySelectorHas('instance=~"$instance"'),
  "target-counter-agg-rule": everySelector(
    ({ metric, call = "" }) =>
      !metric.endsWith("_total") || ["rate", "irate", "increase"].includes(call),
  ),
};

export const RULE_NAMES = [DASHBOARD_RULES, PANEL_RULES, TARGET_RULES].flatMap(Object.keys);

function broken<Subject>(rules: Rules<Subject>, subject: Subject, where: string): string[] {
  const names = Object.keys(rules).filter((name) => !rules[name](subject));
  return names.map((name) => `${name}: ${where}`);
}

/** A line for each rule that is broken, and where. */
export function lint(board: dashboard.Dashboard): string[] {
  const panels = (board.panels ?? []).flatMap((panel) =>
    "collapsed" in panel ? panel.panels : [panel],
  );
  const ofPanels = panels.flatMap((panel) => {
    const where = `${board.title}, panel "${panel.title}"`;
    const targets = (panel.targets ?? []) as Dataquery[];
    return [
      ...broken(PANEL_RULES, panel, where),
      ...targets.flatMap(({ expr, refId }) =>
        broken(TARGET_RULES, parse(expr), `${where}, query ${refId}`),
      ),
    ];
  });
  return [...broken(DASHBOARD_RULES, board, `${board.title}`), ...ofPanels];
}
