// Numbers, durations and times, as the page spells them.

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const UNITS = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1], ["ms", 0.001]];

export const count = (number) => WHOLE.format(number);
export const compact = (number) => COMPACT.format(number);
export const some = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export function duration(seconds) {
  const [unit, size] = UNITS.find(([, size]) => seconds >= size) ?? ["ms", Infinity];
  const amount = seconds / size;
  return `${amount < 10 ? Number(amount.toFixed(1)) : count(amount)} ${unit}`;
}

/** The API's times are in UTC, and are shown to the last digit given. */
export const time = (text) => text.replace("T", " ").replace("Z", "");
