// A `datetime-local` control has no zone. Its time is that of the person's device.

/** @type {(text: unknown) => boolean} */
export const isZoned = (text) => /\d(z|[+-]\d\d:\d\d)$/i.test(`${text}`);

/** @param {string} moment */
export function localTime(moment) {
  const date = new Date(moment);
  const shifted = new Date(date.getTime() - date.getTimezoneOffset() * 60_000);
  return shifted.toJSON()?.slice(0, 19) ?? "";
}

/** @param {string} local */
export function withZone(local) {
  const minutes = -Math.round(new Date(local).getTimezoneOffset());
  if (Number.isNaN(minutes)) return local;
  const offset = new Date(Math.abs(minutes) * 60_000).toJSON().slice(11, 16);
  return `${local.replace(/T\d\d:\d\d$/, "$&:00")}${minutes < 0 ? "-" : "+"}${offset}`;
}

/** @type {(local: string) => boolean} False in the hour that the clocks skip in spring. */
export const exists = (local) => localTime(local).startsWith(local.slice(0, 16));
