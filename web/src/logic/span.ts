import { day, hour, minute, second } from "./time";

export interface Span {
  from: number;
  to: number;
}

export const shortest = second;
export const longest = 3650 * day;

export const clamp = (value: number, low: number, high: number) => Math.min(Math.max(value, low), high);
export const lengthOf = (span: Span) => span.to - span.from;
export const holds = (span: Span, time: number) => time >= span.from && time <= span.to;
export const shift = (span: Span, by: number): Span => ({ from: Math.round(span.from + by), to: Math.round(span.to + by) });

/** Where a time falls in a span, from 0 to 1, and back. */
export const fractionOf = (span: Span, time: number) => (time - span.from) / lengthOf(span);
export const timeAt = (span: Span, fraction: number) => Math.round(span.from + fraction * lengthOf(span));

/** Scales a span about a time, which keeps its place on the screen. */
export function zoom(span: Span, about: number, factor: number): Span {
  const length = Math.round(clamp(lengthOf(span) * factor, shortest, longest));
  const from = Math.round(about - fractionOf(span, about) * length);
  return { from, to: from + length };
}

/** A span with some air on both sides, in whole seconds so that a link is short. */
export function padded(span: Span, part: number, least = 0): Span {
  const air = Math.max(lengthOf(span) * part, least, shortest / 2);
  return { from: Math.floor((span.from - air) / second) * second, to: Math.ceil((span.to + air) / second) * second };
}

export const whole = (history: Span) => padded(history, 0.015, 2 * second);

/** A span of some length that shows a history's end just short of its own. */
export const ending = (end: number, length: number): Span => shift({ from: end - length, to: end }, length * 0.04);

/** What a page opens on: a short history whole, or a long one's last hour. */
export const opening = (history: Span) => (lengthOf(history) <= 3 * hour ? whole(history) : ending(history.to, hour));

/** Keeps a span from wandering far off a history, however it was zoomed or dragged. */
export function tethered(span: Span, history: Span): Span {
  const length = Math.min(lengthOf(span), Math.max(3 * lengthOf(history), 15 * minute));
  const from = Math.round(clamp((span.from + span.to - length) / 2, history.from - 0.8 * length, history.to - 0.2 * length));
  return { from, to: from + length };
}

/** Moves a span only if it must, to hold a time. */
export const showing = (span: Span, time: number) => (holds(span, time) && time < span.to ? span : shift(span, time - timeAt(span, 0.5)));

/** Frames an incident with the change before it. Of a long one it shows how it began. */
export function framing(incident: Span, lastChange: number | undefined): Span {
  const from = Math.min(incident.from, lastChange ?? incident.from);
  return padded({ from, to: Math.min(incident.to, incident.from + 6 * hour) }, 0.2, 20 * second);
}
