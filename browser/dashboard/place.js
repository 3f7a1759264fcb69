// What is on show, as the URL's fragment names it: `#session=s1&tab=forms`, or `#view=load`.

/** @typedef {{view?: string, session?: string, tab?: string}} Place */

/** @returns {Place} */
export const here = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** @param {Place} place */
export const linkTo = (place) => `#${new URLSearchParams(place)}`;
