// Choosing what to look at: incidents, filters and rows.
import { batch, effect, signal, untracked } from "@preact/signals";
import type { Incident, Lane } from "../api/types";
import { topToShow } from "../logic/layout";
import { clamp, framing, opening } from "../logic/span";
import { parseUp } from "../logic/time";
import { noFilters, podKey, podOf, type View } from "../logic/view";
import { held, incident, lanes, listed, restingSpan, sought, story } from "./data";
import { navigate, playing, rowsInSight, span, update, view, wholeView } from "./view";

/** The row that the keyboard is on, or -1. */
export const activeRow = signal(-1);

/** The incident to frame once it has been read. */
const toFrame = signal("");
/** The view and the list from which the incident was opened. */
let before: { view: View; ids: string[] } | undefined;

const listedIds = () => listed.data.value?.incidents.map(({ id }) => id).reverse() ?? [];

export function openIncident(id: string) {
  if (!view.incident.value) before = { view: wholeView.value, ids: listedIds() };
  batch(() => {
    navigate({ incident: id });
    toFrame.value = id;
  });
}

export function closeIncident() {
  navigate(
    before
      ? { ...before.view, utc: view.utc.value }
      : { ...noFilters, incident: "", pod: "", byNode: false, top: 0, from: 0, at: 0, rev: 0 },
  );
  before = undefined;
}

/** Opens the incident below the open one in the list, or above it. */
export function openNeighbour(by: 1 | -1) {
  const ids = view.incident.value && before ? before.ids : listedIds();
  const id = ids[Math.max(0, ids.indexOf(view.incident.value) + by)];
  if (id) openIncident(id);
}

export function frame(shown: Incident) {
  const history = held.value;
  if (!history) return;
  const from = Math.max(parseUp(shown.from), history.from);
  const change = shown.precededBy.at(-1);
  const onNode = shown.subject.kind === "Node";
  const first = onNode ? undefined : shown.pods[0];
  const pod = first ? podKey(first) : "";
  const window = framing({ from, to: shown.to ? parseUp(shown.to) : history.to }, change && Date.parse(change.time));
  const filters = { ...noFilters, namespace: shown.subject.namespace ?? "", node: onNode ? shown.subject.name : "" };
  batch(() => {
    playing.value = false;
    update({ ...filters, ...window, at: from, rev: 0, byNode: onNode, toggled: [], top: 0, pod, live: false });
    restingSpan.value = span.value;
    sought.value = pod;
  });
}

export function setFilters(change: Partial<View>) {
  activeRow.value = -1;
  navigate({ ...change, top: 0 });
}

/** The address holds the toggled rows, so only the newest are kept. */
const maxToggled = 40;

export function toggleRow(key: string) {
  const others = view.toggled.value.filter((other) => other !== key);
  view.toggled.value = others.length < view.toggled.value.length ? others : [...others, key].slice(-maxToggled);
}

export function selectPod(key: string) {
  batch(() => {
    view.pod.value = sought.value = key;
  });
}

export const laneAt = (row: number): Lane | undefined => lanes.data.value?.rows[row - lanes.data.value.offset];

export function activate(row: number) {
  const lane = laneAt(row);
  const pod = lane && lane.type !== "group" && podOf(lane.key);
  batch(() => {
    activeRow.value = row;
    if (pod) view.pod.value = podKey(pod);
  });
}

export function moveRow(by: number) {
  const { rows = [], offset = 0, rowCount = 0 } = lanes.data.value ?? {};
  const selected = rows.findIndex(({ key }) => key === view.pod.value);
  const from = activeRow.value >= 0 ? activeRow.value : selected >= 0 ? offset + selected : view.top.value - Math.sign(by);
  const row = clamp(from + by, 0, rowCount - 1);
  view.top.value = topToShow(row, view.top.value, rowsInSight.value);
  activate(row);
}

export function driveSelection() {
  effect(() => {
    const shown = incident.value;
    if (story.failure.value?.status === 404 && !view.from.value && held.value) update({ ...opening(held.value), at: held.value.to });
    if (!shown || (toFrame.value !== view.incident.value && view.from.value)) return;
    untracked(() => frame(shown));
    toFrame.value = "";
  });

  lanes.data.subscribe((data) => {
    if (data?.located === undefined || !sought.value) return;
    const inSight = data.located >= view.top.value && data.located < view.top.value + rowsInSight.value - 2;
    batch(() => {
      if (!inSight) view.top.value = Math.max(0, (data.located ?? 0) - Math.floor(rowsInSight.value / 3));
      activeRow.value = -1;
      sought.value = "";
    });
  });
}
