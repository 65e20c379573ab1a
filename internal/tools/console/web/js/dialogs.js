// Confirmation dialogs. Each sends exactly the request that it described, and the server refuses the request
// if the object has since been replaced or resized.

import { get, post } from './api.js';
import { h, mount } from './dom.js';
import { localTimes, sentence } from './format.js';
import { mark } from './parts.js';
import { pathOf } from './route.js';
import { refresh } from './store.js';

const toast = document.body.appendChild(Object.assign(document.createElement('p'), { className: 'toast', role: 'status' }));
let toastTimer;

export function announce(text) {
  toast.textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toast.replaceChildren(), 6000);
}

/**
 * open shows a dialog, and returns the function that changes its state:
 * {title, verb, path, request, done, danger, field, consequences, error}.
 * The dialog can be confirmed only while its state has a request.
 */
function open(state) {
  const dialog = document.body.appendChild(document.createElement('dialog'));
  const update = changes => {
    Object.assign(state, changes);
    mount(dialog, form(state, submit, () => dialog.close()));
  };
  async function submit(event) {
    event.preventDefault();
    if (!state.request || state.busy) return;
    const { path, request, done } = state;
    update({ busy: true, error: null });
    try {
      await post(path, request);
      dialog.close();
      announce(done);
      refresh();
    } catch (error) {
      update({ busy: false, error: error.message });
      if (!dialog.open) announce(sentence(error.message));
    }
  }
  dialog.setAttribute('aria-labelledby', 'dialog-title');
  dialog.onclose = () => dialog.remove();
  update({});
  dialog.showModal();
  return update;
}

const form = ({ title, verb, request, danger, field, consequences = [], error, busy }, onsubmit, cancel) =>
  h('form', { onsubmit, novalidate: true },
    h('h2', { id: 'dialog-title' }, title),
    field,
    h('ul.consequences', { 'aria-live': 'polite' }, consequences.map(c => h('li', { class: c.caution ? 'caution' : null }, c.caution && mark('warning'), localTimes(c.text)))),
    error && h('p.error', { role: 'alert' }, sentence(error)),
    h('div.actions',
      h('button', { type: 'button', autofocus: !field, onclick: cancel }, 'Cancel'),
      h('button.primary', { type: 'submit', class: danger ? 'danger' : null, 'aria-disabled': String(!request || Boolean(busy)) }, verb)));

export function confirmDeletion({ row, uid, deletion }) {
  open({
    title: `Delete ${row.name}?`, verb: 'Delete Machine', danger: true, consequences: deletion,
    path: `${pathOf('machines', row)}/delete`, request: { uid }, done: `Deleting ${row.name}.`,
  });
}

export function confirmScaling(row) {
  const path = `${pathOf('sets', row)}/scale`;
  const field = h('label.field', 'Replicas',
    h('input', { id: 'replicas', type: 'number', min: 0, autofocus: true, value: String(row.desired), oninput: preview }),
    h('span.faint', `now ${row.desired}`));
  const update = open({ title: `Scale ${row.name}`, verb: 'Scale', field, path });
  const input = document.getElementById('replicas');
  input.select();
  preview();

  async function preview() {
    const typed = input.value;
    update({ request: null, error: null });
    const changes = await get(`${path}?replicas=${encodeURIComponent(typed)}`).then(({ request, consequences }) => ({
      consequences, request: request.replicas === request.from ? null : request, danger: request.replicas < request.from,
      verb: `Scale to ${request.replicas}`, done: `Scaling ${row.name} to ${request.replicas}.`,
    }), error => ({ consequences: [], verb: 'Scale', error: typed && error.message }));
    // An answer to an earlier keystroke is dropped, because it describes another number.
    if (input.value === typed) update(changes);
  }
}
