// The notice of a freeze, which every view has.

import { h } from './dom.js';
import { moment, upcoming } from './format.js';
import { mark } from './parts.js';
import { store } from './store.js';

const notice = ({ namespace, reason, by, since, until }) =>
  h('section.card.freeze.paused', { key: namespace, 'aria-label': 'Freeze' },
    h('h2', mark('paused'), h('span', { role: 'status' }, `Deletions are frozen in ${namespace}`)),
    h('p.why.clamp', { title: reason }, reason ?? 'No reason was given.'),
    h('ul', by && h('li', `By ${by}`), since && h('li', 'Since ', moment(since)),
      h('li', 'Until ', until ? upcoming(until) : h('code', `muster unfreeze -n ${namespace}`))),
    h('p.note', 'Muster begins no deletion by itself. Launches, scale-downs and your own deletions go on.'));

export const freezeNotices = () => store.freezes.map(notice);
