// What is shown, as the URL's fragment names it: `#inbox=mine&session=s1&tab=forms`, or `#view=load`.

/** @typedef {{view?: string, inbox?: string, session?: string, tab?: string}} Route */

/** @returns {Route} */
export const currentRoute = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** @param {Route} route */
export const linkTo = (route) => `#${new URLSearchParams(route)}`;

/** @param {Route} route It keeps the inbox's filter. */
export function linkInInbox(route) {
  const { inbox } = currentRoute();
  return linkTo(inbox ? { inbox, ...route } : route);
}
