// The table of Machines. Its search, filters, order and page live in the URL.

import { h, remember } from './dom.js';
import { age, count, number } from './format.js';
import { LEVELS, empty, grid, link, note, section, verdict } from './parts.js';
import { route, setQuery, withQuery } from './route.js';
import { keyOf, store } from './store.js';

const PAGE_SIZE = 50;
const FILTERS = ['level', 'set', 'zone', 'cause'];
const GRAVITY = Object.keys(LEVELS);

const plain = (id, name, className) => ({ id, name, class: className, order: row => row[id] ?? '', cell: row => row[id] });

const COLUMNS = [
  { id: 'status', name: 'Status', order: row => GRAVITY.indexOf(row.level) + row.headline, cell: verdict },
  { id: 'since', name: 'For', class: 'figure second', order: row => -(row.since ?? 0), cell: row => age(row.since) },
  { id: 'name', name: 'Machine', class: 'name', order: row => row.name, cell: row => link('machines', row) },
  plain('phase', 'Phase', 'second'),
  plain('state', 'Provider state', 'second'),
  plain('zone', 'Zone', 'third'),
  plain('type', 'Type', 'third'),
  plain('node', 'Node', 'fourth'),
  { id: 'age', name: 'Age', class: 'figure third', order: row => -(row.created ?? 0), cell: row => age(row.created) },
];

const haystack = remember(row => ['namespace', 'name', 'headline', 'detail', 'phase', 'state', 'set', 'zone', 'type', 'node', 'instance', 'terms']
  .map(field => row[field] ?? '').join(' ').toLowerCase());

function ordering(query) {
  const sort = query.get('sort') ?? '';
  return { column: COLUMNS.find(c => c.id === sort.replace(/^-/, '')) ?? COLUMNS[0], sign: sort.startsWith('-') ? -1 : 1 };
}

function select(rows, query) {
  const terms = (query.get('q') ?? '').toLowerCase().split(/\s+/).filter(Boolean);
  const filters = FILTERS.filter(name => query.get(name)).map(name => [name, query.get(name)]);
  const { column, sign } = ordering(query);
  return rows
    .filter(row => filters.every(([name, value]) => row[name] === value) && terms.every(term => haystack(row).includes(term)))
    .map(row => [column.order(row), row])
    .sort(([a], [b]) => sign * (a < b ? -1 : a > b ? 1 : 0))
    .map(([, row]) => row);
}

const choices = remember(rows => {
  const values = field => [...new Set(rows.map(row => row[field]).filter(Boolean))].sort().map(value => [value, value]);
  return { level: Object.entries(LEVELS), set: values('set'), zone: values('zone') };
});

function menu(name, all, options, query) {
  const value = query.get(name) ?? '';
  // A chosen filter stays visible even when no Machine matches it any more.
  const orphan = value && !options.some(([v]) => v === value) ? [[value, value]] : [];
  return options.length + orphan.length > (value ? 0 : 1) &&
    h('select', { key: name, name, 'aria-label': `Filter by ${name}`, value, onchange: event => setQuery({ [name]: event.target.value }) },
      [['', all], ...options, ...orphan].map(([v, text]) => h('option', { key: v, value: v }, text)));
}

function controls(rows, query) {
  const cause = query.get('cause');
  const { level, set, zone } = choices(rows);
  const clear = () => {
    setQuery(Object.fromEntries(['q', ...FILTERS].map(name => [name, ''])));
    document.getElementById('search').focus();
  };
  return h('div.controls', { role: 'search' },
    h('input', {
      id: 'search', type: 'search', 'aria-label': 'Search Machines', placeholder: 'Search names, addresses, labels and messages', 'aria-keyshortcuts': '/',
      autocomplete: 'off', spellcheck: 'false', value: query.get('q') ?? '', oninput: event => setQuery({ q: event.target.value }),
    }),
    menu('level', 'Any status', level, query), menu('set', 'Any set', set, query), menu('zone', 'Any zone', zone, query),
    cause && h('span.pill', `Cause: ${store.concerns.find(c => c.cause === cause)?.headline ?? 'resolved'}`),
    ['q', ...FILTERS].some(name => query.get(name)) && h('button.quiet', { onclick: clear }, 'Clear'));
}

function sortable(query) {
  const { column, sign } = ordering(query);
  return COLUMNS.map(c => ({
    ...c,
    header: h('th', { scope: 'col', class: c.class, 'aria-sort': c === column && (sign > 0 ? 'ascending' : 'descending') },
      h('button', { name: c.id, onclick: () => setQuery({ sort: c === column && sign > 0 ? `-${c.id}` : c.id }) }, c.name)),
  }));
}

function pager(page, pages, total) {
  const step = (to, text) => (to >= 1 && to <= pages
    ? h('a.button', { href: `${withQuery({ page: to > 1 && to })}#machines` }, text) : h('span.button.off', text));
  return pages > 1 && h('nav.pager', { 'aria-label': 'Pages' },
    note(`${number((page - 1) * PAGE_SIZE + 1)}–${number(Math.min(page * PAGE_SIZE, total))} of ${number(total)}`),
    step(page - 1, 'Previous'), step(page + 1, 'Next'));
}

export function machineTable(rows) {
  const { query } = route();
  const selected = select(rows, query);
  const pages = Math.ceil(selected.length / PAGE_SIZE);
  const page = Math.max(1, Math.min(parseInt(query.get('page'), 10) || 1, pages));
  return h('div', { id: 'machines', key: 'machines', tabindex: -1 },
    section('Machines', note(selected.length < rows.length ? `${number(selected.length)} of ${number(rows.length)}` : number(rows.length)),
      controls(rows, query),
      h('div.card', selected.length
        ? grid('Machines', sortable(query), selected.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE), keyOf)
        : empty('No Machine matches', `Clear the search and the filters to see ${count(rows.length, 'Machine')}.`)),
      pager(page, pages, selected.length)));
}
