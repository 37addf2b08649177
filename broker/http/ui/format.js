// Numbers and times for people.

export const count = (number) => (number ?? 0).toLocaleString("en", { maximumFractionDigits: number < 10 ? 1 : 0 });

export const short = (number) => number.toLocaleString("en", { notation: "compact", maximumFractionDigits: 1 });

export const rate = (stats, name) => stats?.[`${name}_details`]?.rate ?? 0;

export function bytes(number) {
  const power = Math.min(4, Math.floor(Math.log10(number || 1) / 3));
  return `${count(number / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function span(ms) {
  if (ms == null) return "–";
  const units = [
    [86_400_000, "d"],
    [3_600_000, "h"],
    [60_000, "min"],
  ];
  const [size, name] = units.find(([size]) => ms >= 2 * size) ?? [1000, "s"];
  return `${Math.max(0, Math.floor(ms / size))} ${name}`;
}

// For a field of a client's table, which may be of any type.
export const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));

export const settings = (object) =>
  Object.entries(object)
    .map(([name, value]) => `${name}: ${JSON.stringify(value)}`)
    .join(", ");
