// Numbers, times and sentences.

import { h } from './dom.js';

const numbers = new Intl.NumberFormat('en');
const moments = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'long' });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' });

export const number = n => numbers.format(n);
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;
export const timeOfDay = seconds => clock.format(seconds * 1000);
export const capital = text => text.charAt(0).toUpperCase() + text.slice(1);

/** sentence turns a message into a sentence, without capitalising a leading name or field path. */
export const sentence = text => text && text.replace(/^[a-z]+ /, capital) + (/[.!?…]$/.test(text) ? '' : '.');

function elapsed(seconds) {
  const s = Math.max(0, Math.floor(Date.now() / 1000 - seconds));
  if (s < 120) return `${s}s`;
  if (s < 2 * 3600) return `${Math.floor(s / 60)}m`;
  if (s < 48 * 3600) return `${Math.floor(s / 3600)}h`;
  return `${Math.floor(s / 86400)}d`;
}

/** age shows how long ago a time was, with the exact time on hover. */
export const age = (seconds, before = '', after = '') =>
  Boolean(seconds) && h('time', { title: moments.format(seconds * 1000) }, before + elapsed(seconds) + after);

/** prose shows any text between backticks as code. */
export const prose = text => text.split('`').map((part, n) => (n % 2 ? h('code', part) : part));
