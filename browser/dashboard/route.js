// What is shown, as the URL's fragment names it: `#session=s1&tab=forms`, or `#view=load`.

/** @typedef {{view?: string, session?: string, tab?: string}} Route */

/** @returns {Route} */
export const currentRoute = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** @param {Route} route */
export const linkTo = (route) => `#${new URLSearchParams(route)}`;
