// Dates in the visitor's zone, and numbers with all their digits.

const CLOCK = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const DAY = { month: "short", day: "numeric" };
const formats = new Map();

function date(seconds, form) {
  const key = JSON.stringify(form);
  if (!formats.has(key)) formats.set(key, new Intl.DateTimeFormat(undefined, form));
  return formats.get(key).format(seconds * 1000);
}

function withYear(seconds, form) {
  const isThisYear = new Date(seconds * 1000).getFullYear() === new Date().getFullYear();
  return date(seconds, isThisYear ? form : { ...form, year: "numeric" });
}

export const clock = (seconds) => date(seconds, CLOCK);
export const shortDay = (seconds) => date(seconds, DAY);
export const day = (seconds) => withYear(seconds, DAY);
export const moment = (seconds) => withYear(seconds, { ...DAY, ...CLOCK });

export function number(value, decimals = 3) {
  const digits = Math.abs(value) < 1 ? { maximumSignificantDigits: Math.max(decimals, 3) } : { maximumFractionDigits: decimals };
  return value.toLocaleString(undefined, { useGrouping: false, ...digits });
}

export function localTimes(root) {
  for (const time of root.querySelectorAll("time")) time.textContent = moment(new Date(time.dateTime) / 1000);
}
