// A Machine's page.

import { budgetLinks } from './budgets.js';
import { facts, objectView, panel } from './detail.js';
import { confirmDeletion } from './dialogs.js';
import { h } from './dom.js';
import { age, localTimes, sentence, timeOfDay } from './format.js';
import { link, mark, note, section, unreadable } from './parts.js';
import { protectionPanel } from './protection.js';
import { instanceLevers } from './sandbox.js';
import { store } from './store.js';

const timeline = (entries = []) => section('Timeline', note('latest first'), h('ol.card.timeline', entries.toReversed().map(e =>
  h('li', h('span.when', timeOfDay(e.since)), mark(e.level),
    h('div', h('b', e.headline), e.detail && h('p', e.detail.includes(' ') ? sentence(e.detail) : e.detail)), age(e.since, '', ' ago')))));

function node({ node, row }) {
  if (node) {
    const conditions = (node.conditions ?? []).map(c => ({ name: c.type, value: h('span', { title: c.message }, c.status, age(c.since, ' for ')) }));
    return facts([...node.facts, ...conditions]);
  }
  if (!row.node) return note('None has joined.');
  return [facts([{ name: 'Name', value: row.node }]), note(unreadable(store.status.sources.nodes, 'Nodes') ?? 'It no longer exists.')];
}

function belonging({ row, checks = [], budgets }) {
  const unknown = unreadable(store.status.sources.checks, 'health checks');
  return facts([
    { name: 'MachineSet', value: row.set ? link('sets', { namespace: row.namespace, name: row.set }) : 'None' },
    { name: 'Health check', value: checks.length ? checks.map(check => h('div', link('checks', check))) : unknown ?? 'None' },
    { name: 'Budget', value: budgetLinks(budgets) },
  ]);
}

export const machineView = () => objectView('Machine', { href: '/', text: 'Fleet' }, (data, gone) => ({
  actions: data.deletion && h('button.danger', { id: 'delete', onclick: () => confirmDeletion(data) }, 'Delete…'),
  figures: [['Phase', data.row.phase], ['Provider state', data.row.state], ['Age', age(data.row.created)]],
  main: timeline(data.timeline),
  side: [
    !gone && data.simulated && instanceLevers(data),
    protectionPanel(data),
    data.replacement && panel('Replacement', facts(data.replacement.map(({ name, value }) => ({ name, value: localTimes(value) })))),
    panel('Belongs to', belonging(data)),
    panel('Instance', !data.row.instance && !data.row.state && note('None is recorded yet. The Machine asks for:'), facts(data.instance)),
    panel('Node', node(data)),
    data.addresses && panel('Addresses', facts(data.addresses)),
    data.hooks && panel('Lifecycle hooks', facts(data.hooks)),
  ],
}));
