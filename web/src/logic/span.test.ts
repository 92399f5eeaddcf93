import assert from "node:assert/strict";
import { test } from "node:test";
import { framing, holds, lengthOf, longest, opening, shortest, showing, tethered, zoom } from "./span";
import { day, hour, minute } from "./time";

const span = { from: 10 * hour, to: 11 * hour };

test("zooming keeps its centre in place, and has limits", () => {
  assert.deepEqual(zoom(span, span.from + 20 * minute, 1 / 2), { from: span.from + 10 * minute, to: span.from + 40 * minute });
  assert.equal(lengthOf(zoom(span, span.from, 1e-9)), shortest);
  assert.equal(lengthOf(zoom(span, span.from, 1e9)), longest);
});

test("a short history opens whole, and a long one on its last hour", () => {
  assert.ok(holds(opening(span), span.from) && holds(opening(span), span.to));
  const last = opening({ from: 0, to: day });
  assert.ok(lengthOf(last) === hour && holds(last, day));
});

test("a window cannot be dragged off the history", () => {
  assert.deepEqual(tethered(span, { from: 0, to: day }), span);
  assert.ok(holds(tethered({ from: 0, to: minute }, span), span.from));
  assert.ok(holds(tethered({ from: day, to: 9 * day }, span), span.to));
});

test("a window moves only for a time outside it", () => {
  assert.equal(showing(span, span.from), span);
  assert.deepEqual(showing(span, 20 * hour), { from: 19.5 * hour, to: 20.5 * hour });
});

test("an incident is framed with the change before it", () => {
  const frame = framing(span, 9 * hour);
  assert.ok(frame.from < 9 * hour && frame.to > span.to);
  assert.ok(lengthOf(framing({ from: hour, to: hour }, undefined)) >= 40_000);
  const long = framing({ from: day, to: 30 * day }, undefined);
  assert.ok(holds(long, day) && lengthOf(long) < day);
});
