// Shortcuts: "/" searches, and j and k step through a table's rows.

function step(by) {
  const links = [...document.querySelectorAll('td.name a')];
  const at = links.indexOf(document.activeElement);
  links[at < 0 ? 0 : at + by]?.focus();
}

const SHORTCUTS = {
  '/': () => document.getElementById('search')?.focus(),
  j: () => step(1),
  k: () => step(-1),
};

export function startShortcuts() {
  addEventListener('keydown', event => {
    const inSearch = event.target.id === 'search';
    const typing = event.target.closest('input, select, dialog') || event.metaKey || event.ctrlKey || event.altKey;
    const action = inSearch && event.key === 'ArrowDown' ? SHORTCUTS.j : !typing && SHORTCUTS[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  });
}
