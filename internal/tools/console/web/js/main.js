// Starts the page. The fleet is requested first, and the views load while that request is in flight.

import { takeToken } from './api.js';
import { route, startRouting } from './route.js';
import { follow, onChange, refresh, restart, store } from './store.js';

takeToken();
follow();

const [{ draw }, { startShortcuts }] = await Promise.all([import('./views.js'), import('./keys.js')]);
onChange(draw);
startShortcuts();
startRouting(() => {
  // Opening a restarted console's address in the same tab changes only the fragment, so the page does not reload.
  if (takeToken()) restart();
  if (route().object && route().object !== store.page.path) refresh();
  draw();
});
draw();
