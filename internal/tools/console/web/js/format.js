// Numbers, times and sentences.

import { h } from './dom.js';

const numbers = new Intl.NumberFormat('en');
const moments = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'long' });
const DATE = { weekday: 'short', day: 'numeric', month: 'short', hour: '2-digit', minute: '2-digit', hourCycle: 'h23', timeZoneName: 'short' };
const dates = new Intl.DateTimeFormat(undefined, DATE);
const datesWithYear = new Intl.DateTimeFormat(undefined, { ...DATE, year: 'numeric' });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' });

export const number = n => numbers.format(n);
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;
export const timeOfDay = seconds => clock.format(seconds * 1000);
export const capital = text => text.charAt(0).toUpperCase() + text.slice(1);

/** sentence turns a message into a sentence, without capitalising a leading name or field path. */
export const sentence = text => text && text.replace(/^[a-z]+ /, capital) + (/[.!?…]$/.test(text) ? '' : '.');

function duration(seconds, round = Math.floor) {
  const s = Math.max(0, Math.floor(seconds));
  if (s < 120) return `${s}s`;
  if (s < 2 * 3600) return `${round(s / 60)}m`;
  if (s < 48 * 3600) return `${round(s / 3600)}h`;
  return `${round(s / 86400)}d`;
}

/** age shows how long ago a time was, with the exact time on hover. */
export const age = (seconds, before = '', after = '') =>
  Boolean(seconds) && h('time', { title: moments.format(seconds * 1000) }, before + duration(Date.now() / 1000 - seconds) + after);

/** moment shows a time in the viewer's time zone. */
export function moment(seconds) {
  const date = new Date(seconds * 1000);
  return h('time', { title: moments.format(date) }, (date.getFullYear() === new Date().getFullYear() ? dates : datesWithYear).format(date));
}

/** upcoming shows a time that is still to come, and how long that takes. */
export const upcoming = seconds => [moment(seconds), ' ', h('span.faint.nowrap', `(in ${duration(seconds - Date.now() / 1000, Math.round)})`)];

/** localTimes shows the UTC timestamps of a message in the viewer's time zone. */
export const localTimes = text => text.split(/(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)/)
  .map((part, n) => (n % 2 && Date.parse(part) ? moment(Date.parse(part) / 1000) : part));

/** prose shows any text between backticks as code. */
export const prose = text => text.split('`').map((part, n) => (n % 2 ? h('code', part) : part));
