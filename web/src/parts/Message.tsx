import type { ComponentChildren } from "preact";
import type { Failure } from "../api/client";

/** Stands where there is nothing to show, and says why. */
export function Message({ title, waiting, children }: { title: string; waiting?: boolean; children?: ComponentChildren }) {
  return (
    <div class={waiting ? "message waiting" : "message"}>
      <h3>{title}</h3>
      {children}
    </div>
  );
}

/** Stands for an answer that has not come, or will not. */
export function Unanswered({ what, failure, children }: { what: string; failure: Failure | undefined; children?: ComponentChildren }) {
  if (!failure || failure.passing) return <Message title={`Reading ${what}…`} waiting />;
  return (
    <Message title={`Cannot show ${what}`}>
      <p>{failure.message}</p>
      {children}
    </Message>
  );
}

export function Warnings({ warnings = [] }: { warnings?: string[] | undefined }) {
  return (
    <>
      {warnings.map((warning) => (
        <p key={warning} class="warning-note">
          {warning}
        </p>
      ))}
    </>
  );
}
