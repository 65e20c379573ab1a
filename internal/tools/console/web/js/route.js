// The URL holds the view and the table's search, filters, order and page.

const KINDS = ['machines', 'sets', 'checks'];

export function route() {
  const [kind = '', namespace, name, more] = location.pathname.split('/').filter(Boolean);
  const isObject = KINDS.includes(kind) && name && !more;
  return {
    kind,
    namespace,
    name,
    list: !namespace,
    // The server's API serves each object under the same path as the object's page.
    object: isObject ? `/${kind}/${namespace}/${name}` : null,
    query: new URLSearchParams(location.search),
  };
}

export const pathOf = (kind, { namespace, name }) => `/${kind}/${encodeURIComponent(namespace)}/${encodeURIComponent(name)}`;

/** withQuery returns this page's address with some parameters changed. Any change starts at the first page. */
export function withQuery(changes) {
  const query = new URLSearchParams(location.search);
  for (const [name, value] of Object.entries({ page: '', ...changes })) {
    if (value) query.set(name, value);
    else query.delete(name);
  }
  return location.pathname + (query.size ? `?${query}` : '');
}

let changed;

export function setQuery(changes) {
  history.replaceState(null, '', withQuery(changes));
  changed();
}

export function go(address) {
  const url = new URL(address, location.href);
  const samePage = url.pathname === location.pathname;
  history.pushState(null, '', url.pathname + url.search);
  changed();
  const target = url.hash && document.getElementById(url.hash.slice(1));
  if (target) {
    target.scrollIntoView();
    target.focus({ preventScroll: true });
  } else if (!samePage) {
    scrollTo(0, 0);
    document.getElementById('main').focus({ preventScroll: true });
  }
}

export function startRouting(onChange) {
  changed = onChange;
  addEventListener('popstate', onChange);
  addEventListener('click', event => {
    const link = event.target.closest('a[href]');
    if (!link || event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(link.href);
  });
}
