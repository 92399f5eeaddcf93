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
  moment: string;
  namespace: string;
  label: string;
  node: string;
  pod: PodName | undefined;
}

/** The kubectl command for the pods at a moment, or for one of them. Values are joined to their flags, so that none is taken for one. */
export function kubectl({ base, moment, namespace, label, node, pod }: Question): string {
  // With a kubeconfig, kubectl would send the real cluster's credentials along.
  const words = ["kubectl", "--kubeconfig=/dev/null", `--server=${base}at/${moment}`];
  if (pod) {
    words.push("describe", `--namespace=${pod.namespace}`, `pod/${pod.name}`);
  } else {
    words.push("get", "pods", namespace ? `--namespace=${namespace}` : "--all-namespaces", "--output=wide");
    if (label) words.push(`--selector=${label}`);
    if (node) words.push(`--field-selector=spec.nodeName=${node}`);
  }
  return words.map(quote).join(" ");
}
