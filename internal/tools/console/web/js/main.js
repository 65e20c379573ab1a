// Starts the page. The fleet is asked for first, and the views load meanwhile.

import { takeToken } from './api.js';
import { route, startRouting } from './route.js';
import { follow, onChange, refresh, restart, store } from './store.js';

takeToken();
follow();

const [{ draw }, { startShortcuts }] = await Promise.all([import('./views.js'), import('./keys.js')]);
onChange(draw);
startShortcuts();
startRouting(() => {
  // Opening a new run's address in the same tab changes only the fragment.
  if (takeToken()) restart();
  if (route().object && route().object !== store.page.path) refresh();
  draw();
});
draw();
