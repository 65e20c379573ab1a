// What protects a Machine from planned work, and what the console could not look at.

import { facts, panel } from './detail.js';
import { h } from './dom.js';
import { age, capital, count, number, upcoming } from './format.js';
import { note, unreadable } from './parts.js';
import { store } from './store.js';

const end = ({ until }) => (until ? upcoming(until) : 'It is lifted');

export const describeProtection = ({ on, annotation, reason }) => `${capital(on)} has ${annotation}${reason ? `: ${reason}` : ''}`;

export const PROTECTION_COLUMNS = [
  {
    id: 'protection', name: 'Protection on', class: 'text', order: row => row.protection.on,
    cell: ({ protection: p }) => [h('span.reason', { title: p.annotation }, capital(p.on)), p.reason],
  },
  { id: 'until', name: 'Until', class: 'until', order: row => row.protection.until ?? Infinity, cell: row => end(row.protection) },
];

/** hidden says which kinds of protection cannot be read, or returns null. */
function hidden() {
  const [nodes, pods] = [unreadable(store.status.sources.nodes, 'Nodes'), unreadable(store.pods, 'pods')];
  if (nodes) return `${nodes.replace('…', '')}, so protection on a Node or a pod may not show.`;
  return pods && `${pods}, so protection on a pod may not show.`;
}

/** unseenProtection says what a list of Machines may lack. With always, it also says how old the pods are. */
export function unseenProtection(always) {
  const { nodes, read, oldest } = store.pods;
  const text = hidden() ?? (read < nodes
    ? `Pods have been read on ${number(read)} of ${count(nodes, 'Node')} so far, so protection on a pod may not show yet.`
    : always && read > 0 && ['Pods are read one Node at a time. The oldest read was ', age(oldest, '', ' ago'), '.']);
  return text && h('p.note.unseen', { title: store.pods.message }, text);
}

export function protectionPanel({ row: { protection: p }, protectionUnknown }) {
  if (!p) return protectionUnknown && panel('Protection', note(hidden() ?? 'Its pods could not be read, so protection on a pod may not show.'));
  return panel('Protection', facts([
    { name: 'On', value: capital(p.on) }, { name: 'Reason', value: p.reason }, { name: 'Until', value: end(p) }, { name: 'Annotation', value: p.annotation },
  ]), note(p.on === 'the Machine' ? 'Muster neither replaces nor repairs it.' : 'Planned work skips it. Repairs go on.'));
}
