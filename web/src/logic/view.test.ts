import assert from "node:assert/strict";
import { test } from "node:test";
import { blank, formatView, parseView, podOf, type View } from "./view";

const from = Date.UTC(2026, 2, 1, 3);

test("a link holds every part of a view", () => {
  const view: View = {
    ...{ from, to: from + 60_000, at: from + 1234, rev: 77, incident: "cfe8", namespace: "shop", name: "a b&c=%2F#é" },
    ...{ label: "app in (a,b),!x", node: "node-1", trouble: true, byNode: true, toggled: ["Node//n", "a/b/c"], top: 40 },
    ...{ pod: "shop/web/uid", tab: "diff", speed: 300, live: true, utc: true },
  };
  for (const name of Object.keys(blank) as (keyof View)[]) assert.notDeepEqual(view[name], blank[name], name);
  assert.deepEqual(parseView(formatView(view)), view);
});

test("a link has absolute times that can be read, and no defaults", () => {
  assert.equal(
    formatView({ ...blank, from, to: from + 1000, at: from + 5 }),
    "?from=2026-03-01T03:00:00Z&to=2026-03-01T03:00:01Z&at=2026-03-01T03:00:00.005Z",
  );
});

test("a mangled link falls back part by part", () => {
  assert.deepEqual(parseView("?from=soon&to=9999-01-01&rev=-3&top=1e9&tab=logs&speed=7&live=yes&name=web"), { ...blank, name: "web" });
  assert.deepEqual(parseView("?from=2026-03-02&to=2026-03-01&rev=4"), blank);
});

test("a cursor outside the window is brought in, and leaves its event", () => {
  const view = parseView("?from=2026-03-01T03:00:00Z&to=2026-03-01T04:00:00Z&at=2026-03-01T01:00:00Z&rev=9");
  assert.deepEqual([view.at, view.rev], [from, 0]);
});

test("a container's key names its pod", () => {
  assert.deepEqual(podOf("shop/web/uid/app"), { namespace: "shop", name: "web", uid: "uid" });
  assert.equal(podOf(""), undefined);
});
