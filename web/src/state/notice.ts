import { signal } from "@preact/signals";
import { second } from "../logic/time";

/** A short message at the foot of the page, with text to select if there is any. */
export const notice = signal<{ message: string; text: string | undefined }>();

let timer: number | undefined;

export function tell(message: string, text?: string, lasting = false) {
  notice.value = { message, text };
  clearTimeout(timer);
  if (lasting) return;
  timer = window.setTimeout(() => {
    notice.value = undefined;
  }, 6 * second);
}
