import { signal } from "@preact/signals";
import type { Bar, Mark } from "../api/types";
import { healths } from "../logic/layout";
import { clock, duration } from "../logic/time";
import { view } from "../state/view";
import { MarkSign } from "./LaneDrawing";

/** What the pointer is over, and where on the screen. */
export const pointed = signal<{ x: number; y: number; bar: Bar | undefined; marks: Mark[] }>();

const width = 380;
const mostMarks = 3;

export function Tooltip() {
  if (!pointed.value) return null;
  const { x, y, bar, marks } = pointed.value;
  if (!bar && !marks.length) return null;
  const when = (time: string) => clock(Date.parse(time), view.utc.value);
  const side = y > innerHeight / 2 ? { bottom: `${innerHeight - y + 16}px` } : { top: `${y + 18}px` };
  return (
    <div class="tooltip" role="tooltip" style={{ ...side, left: `${Math.min(x, innerWidth - width - 12)}px`, maxWidth: `${width}px` }}>
      {marks.slice(0, mostMarks).map((mark) => (
        <div key={mark.type + mark.time}>
          <MarkSign type={mark.type} /> <b>{mark.title}</b>{" "}
          <span class="faint">
            · {when(mark.time)}
            {mark.merged && `, and ${mark.merged - 1} more`}
          </span>
          {mark.message && <p>{mark.message}</p>}
        </div>
      ))}
      {bar && (
        <div>
          <b class={`is-${bar.health}`}>{bar.status ?? "Worst pod"}</b>{" "}
          <span class="faint">
            · {healths[bar.health].name} from {when(bar.from)}
            {bar.to && ` for ${duration(Date.parse(bar.to) - Date.parse(bar.from))}`}
            {bar.merged && `, the worst of ${bar.merged} states`}
          </span>
          {bar.message && <p>{bar.message}</p>}
        </div>
      )}
    </div>
  );
}
