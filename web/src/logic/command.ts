import type { PodName } from "./view";

/**
 * Makes one word of any text, in sh, bash, zsh and fish alike. A terminal acts on control
 * characters before a shell sees any quote, so they are replaced; no Kubernetes name has one.
 */
export function quote(text: string): string {
  if (/^[\w./:-][\w./:=,-]*$/.test(text)) return text;
  return `'${text.replace(/[\p{C}\p{Zl}\p{Zp}]/gu, "?").replace(/['\\!]/g, "'\\$&'")}'`;
}

export interface Question {
  /** The page's own address, ending in a slash. */
  base: string;
  /** Whether the server wants its token. */
  guarded: boolean;
  moment: string;
  namespace: string;
  label: string;
  node: string;
  pod: PodName | undefined;
}

/** Values are joined to their flags, so that none is taken for one. */
function subject({ namespace, label, node, pod }: Question): string[] {
  if (pod) return [`--namespace=${pod.namespace}`, `pod/${pod.name}`];
  const words = ["pods", namespace ? `--namespace=${namespace}` : "--all-namespaces", "--output=wide"];
  if (label) words.push(`--selector=${label}`);
  if (node) words.push(`--field-selector=spec.nodeName=${node}`);
  return words;
}

const line = (...words: string[]) => words.map(quote).join(" ");

/** The command for the pods at a moment, or for one of them. It is podtape's own where kubectl would not send the token: without TLS. */
export function command(question: Question): string {
  const { base, guarded, moment, pod } = question;
  if (guarded && base.startsWith("http:")) {
    return line("podtape", "get", ...subject(question), ...(pod ? ["--output=yaml"] : []), `--at=${moment}`, `--url=${base}`);
  }
  // With a kubeconfig, kubectl would send the real cluster's credentials along.
  const kubectl = line("kubectl", "--kubeconfig=/dev/null", `--server=${base}at/${moment}`, pod ? "describe" : "get", ...subject(question));
  return guarded ? `${kubectl} --token="$PODTAPE_TOKEN"` : kubectl;
}
