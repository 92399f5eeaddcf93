import { batch, computed, effect, signal, untracked } from "@preact/signals";
import { address, ask, type Failure, type Params } from "./client";

interface Options {
  /** What the answer is about. When it changes the old answer is dropped, and not shown until the new one comes. */
  subject?: () => unknown;
  /** When it changes, the same question is asked again. */
  edition?: () => unknown;
  patience?: number;
}

/** The least time from one request to the next, which keeps scrubbing from flooding the server. */
const pace = 60;

/**
 * The answer to a question that follows signals. One request is under way at a time and the
 * next is for whatever is wanted by then, so a slow server is asked less and answers never cross.
 */
export class Resource<T> {
  readonly data = signal<T>();
  readonly failure = signal<Failure>();
  readonly busy = signal(false);
  /** How long the last request took. */
  took = 0;

  private wanted: { url: string | undefined; subject: unknown } = { url: undefined, subject: undefined };
  private running = false;

  constructor(
    path: string,
    params: () => Params | undefined,
    private readonly options: Options = {},
  ) {
    const url = computed(() => {
      const given = params();
      return given && address(path, given);
    });
    const subject = computed(() => options.subject?.());
    const edition = computed(() => options.edition?.());
    effect(() => {
      if (subject.value !== this.wanted.subject) this.data.value = this.failure.value = undefined;
      if (!url.value) this.failure.value = undefined;
      void edition.value;
      this.wanted = { url: url.value, subject: subject.value };
      untracked(() => this.again());
    });
  }

  again() {
    this.wanted = { ...this.wanted };
    if (!this.running) void this.run();
  }

  private async run() {
    this.running = true;
    for (let asked: unknown; this.wanted.url && (asked !== this.wanted || this.failure.peek()?.passing); ) {
      const wanted = this.wanted;
      asked = wanted;
      const began = performance.now();
      this.busy.value = true;
      const outcome = await ask<T>(this.wanted.url, this.options.patience).then(
        (data) => ({ data, failure: undefined }),
        (failure: Failure) => ({ data: undefined, failure }),
      );
      this.took = performance.now() - began;
      batch(() => {
        this.busy.value = wanted !== this.wanted && !!this.wanted.url;
        if (wanted.subject !== this.wanted.subject || !this.wanted.url) return;
        if (outcome.data) this.data.value = outcome.data;
        // The failure of a question that is no longer asked says nothing of the present one.
        if (!outcome.failure || outcome.failure.passing || wanted === this.wanted) this.failure.value = outcome.failure;
      });
      await new Promise((wake) => setTimeout(wake, outcome.failure?.passing ? outcome.failure.retryAfter : pace - this.took));
    }
    this.running = this.busy.value = false;
  }
}
