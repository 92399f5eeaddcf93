// What leaves the page: links, commands and tapes.
import { address, base, type Failure, open } from "../api/client";
import { kubectl } from "../logic/command";
import { iso } from "../logic/time";
import { formatView, type PodName } from "../logic/view";
import { incident, moment } from "./data";
import { tell } from "./notice";
import { view, wholeView } from "./view";

export async function copy(what: string, text: string) {
  try {
    await navigator.clipboard.writeText(text);
    tell(`Copied ${what}`, text.includes("\n") ? undefined : text);
  } catch {
    // Browsers keep the clipboard from pages that came over plain HTTP.
    tell(`Select and copy ${what}`, text, true);
  }
}

/** A shared link is never live, so that it shows the same tomorrow. */
export const copyLink = () => copy("the link to this view", base + formatView({ ...wholeView.value, live: false }));

export function copyCommand(pod?: PodName) {
  const { namespace, label, node } = wholeView.value;
  return copy("the command for this moment", kubectl({ base, moment: moment.value, namespace, label, node, pod }));
}

/** Downloads the open incident, or else the window. */
export async function downloadTape(redact: boolean) {
  const id = incident.value?.id;
  const window = { from: iso(view.from.value), to: iso(view.to.value), namespace: view.namespace.value, labelSelector: view.label.value };
  const link = document.createElement("a");
  link.href = address("export", { ...(id ? { incident: id } : window), redact });
  link.download = `podtape-${id ?? window.from.replace(/[-:]|\.\d+/g, "")}.ndjson`;
  try {
    // A browser's own download streams to disk, but would not show why it was refused.
    await (await open(link.href)).body?.cancel();
    link.click();
    tell("Downloading. To look at the tape elsewhere:", `podtape serve -f ${link.download}`);
  } catch (failure) {
    tell(`No tape: ${(failure as Failure).message}`);
  }
}
