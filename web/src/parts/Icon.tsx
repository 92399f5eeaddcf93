import type { ComponentProps } from "preact";

const outlines = {
  play: "M5 3l8 5l-8 5z",
  pause: "M5 3v10M11 3v10",
  previous: "M4 3.5v9M12 3.5L6.5 8l5.5 4.5z",
  next: "M12 3.5v9M4 3.5L9.5 8L4 12.5z",
  plus: "M3.5 8h9M8 3.5v9",
  minus: "M3.5 8h9",
  close: "M4 4l8 8M12 4l-8 8",
  left: "M10 3.5L5.5 8l4.5 4.5",
  right: "M6 3.5L10.5 8L6 12.5",
  up: "M3.5 10L8 5.5l4.5 4.5",
  down: "M3.5 6L8 10.5L12.5 6",
  link: "M6.5 9.5l3-3M7.5 4.5l1-1a2.83 2.83 0 0 1 4 4l-1 1M8.5 11.5l-1 1a2.83 2.83 0 0 1-4-4l1-1",
  terminal: "M3 4.5L6.5 8L3 11.5M8.5 12H13",
  download: "M8 2.5v7.5M4.5 7L8 10.5L11.5 7M3 13.5h10",
  theme: "M13.5 9.5A5.75 5.75 0 1 1 6.5 2.5a4.95 4.95 0 0 0 7 7z",
  help: "M5.5 6a2.5 2.5 0 1 1 3.7 2.2C8.4 8.6 8 9.1 8 10M8 12.8v.1",
  frame: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  copy: "M6 6h7.5v7.5H6zM3.5 10h-1V2.5H10v1",
};

export function Icon({ name }: { name: keyof typeof outlines }) {
  return (
    <svg class={`icon icon-${name}`} viewBox="0 0 16 16" aria-hidden="true">
      <path d={outlines[name]} />
    </svg>
  );
}

type Props = { icon: keyof typeof outlines; label: string; text?: string } & ComponentProps<"button">;

/** A button that shows an icon, and its text where there is room. */
export function IconButton({ icon, label, text, ...rest }: Props) {
  return (
    <button type="button" class={text ? "" : "plain"} title={label} aria-label={label} {...rest}>
      <Icon name={icon} />
      {text && <span class="roomy">{text}</span>}
    </button>
  );
}
