// Moving through time: the window, the cursor, playing and live mode.
import { batch, effect, signal, untracked } from "@preact/signals";
import { address, ask, type Failure } from "../api/client";
import type { LaneStep, List, Stamp } from "../api/types";
import { clamp, ending, lengthOf, opening, type Span, shift, showing, tethered, whole, zoom } from "../logic/span";
import { minute, second } from "../logic/time";
import { held, moment, restingSpan, selection, status, zone } from "./data";
import { tell } from "./notice";
import { navigate, playing, span, update, view } from "./view";

/** What the cursor was last stepped to, for as long as it stands there. */
export const stepped = signal<LaneStep["event"]>();

/** The cursor stays in the window, and the window's edge pushes it along. */
function withCursor(next: Span) {
  const at = clamp(view.at.value, next.from, next.to);
  return { ...next, at, rev: at === view.at.value && at < next.to ? view.rev.value : 0 };
}

export function setSpan(next: Span) {
  if (held.value) update({ ...withCursor(tethered(next, held.value)), live: false });
}

export function zoomBy(factor: number, about = view.at.value) {
  if (!held.value) return;
  const next = tethered(zoom(span.value, about, factor), held.value);
  update(withCursor(view.live.value ? ending(held.value.to, lengthOf(next)) : next));
}

/** Shows the history's last stretch of some length, or all of it. */
export function showLast(length?: number) {
  if (!held.value) return;
  const next = length ? ending(held.value.to, length) : whole(held.value);
  navigate({ ...next, at: held.value.to, rev: 0, top: 0, live: view.live.value && !!length });
}

export function scrubTo(time: number) {
  const { from, to } = held.value ?? span.value;
  playing.value = false;
  update({ at: Math.round(clamp(clamp(time, from, to), view.from.value, view.to.value)), rev: 0, live: false });
}

/** Puts the cursor on an event, and brings it into the window. */
export function goTo({ time, revision }: { time: string; revision?: number | undefined }) {
  const at = Date.parse(time);
  playing.value = false;
  update({ ...showing(span.value, at), at: revision ? at : at + 1, rev: revision ?? 0, live: false });
}

/** Takes any moment that the command line does. */
export async function goToTyped(text: string) {
  try {
    const { time, revision }: Stamp = await ask<List>(address("objects", { resource: "pods", at: text, tz: zone(), limit: 1 }));
    const at = Date.parse(time);
    navigate({ ...showing(span.value, at), at, rev: text.startsWith("rev:") ? revision : 0, live: false });
  } catch (failure) {
    tell((failure as Failure).message);
  }
}

let steps = Promise.resolve();
let stepsWaiting = 0;

/** Steps run in turn, each from where the last ended. A held key queues only a few. */
export function step(back: boolean) {
  if (stepsWaiting > 3) return;
  stepsWaiting++;
  playing.value = view.live.value = false;
  steps = steps.then(async () => {
    restingSpan.value = span.value;
    const picked = selection();
    try {
      const { event } = picked ? await ask<LaneStep>(address("lanes/step", { ...picked, at: moment.value, back })) : {};
      if (!event) return tell(`These pods have no ${back ? "earlier" : "later"} event in this window.`);
      batch(() => {
        goTo(event);
        stepped.value = event;
      });
    } catch (failure) {
      tell((failure as Failure).message);
    } finally {
      stepsWaiting--;
    }
  });
}

export function togglePlaying() {
  if (!held.value) return;
  if (!playing.value && view.at.value >= Math.min(view.to.value, held.value.to)) scrubTo(view.from.value);
  view.live.value = false;
  playing.value = !playing.value;
}

function play() {
  let last = performance.now();
  let frame = requestAnimationFrame(function advance(now) {
    const end = held.value?.to ?? 0;
    // A hidden tab gets no frames, and should not leap when it is shown again.
    const at = Math.min(view.at.value + Math.round(clamp(now - last, 0, second) * view.speed.value), end);
    update({ ...(at > view.to.value ? shift(span.value, at - view.from.value - lengthOf(span.value) / 10) : {}), at, rev: 0 });
    last = now;
    frame = requestAnimationFrame(advance);
    if (at >= end) playing.value = false;
  });
  return () => cancelAnimationFrame(frame);
}

export function toggleLive() {
  playing.value = false;
  navigate({ live: !view.live.value });
}

const young = 5 * minute;

export function driveCursor() {
  effect(() => (playing.value ? play() : undefined));

  effect(() => {
    const history = held.value;
    if (!history || !view.live.value) return;
    const length = Math.max(lengthOf(span.peek()), minute);
    update({ ...ending(history.to, length), at: history.to, rev: 0 });
  });

  // A link may give no window. One that names only an incident is framed when that has been read.
  effect(() => {
    const history = held.value;
    if (!history || view.from.value || view.incident.value) return;
    untracked(() => {
      // A recording that has only just begun has nothing to look back on.
      if (status.data.value?.recording && !view.at.value && lengthOf(history) < young) {
        return update({ ...ending(history.to, young), at: history.to, live: true });
      }
      const at = view.at.value || history.to;
      update({ ...showing(opening(history), at), at });
    });
  });
}
