/**
 * Keep what is typed in a shadow root from the page's shortcuts. To the page, such a key seems to
 * come from the host element and not from an input, so a shortcut would take it.
 * @param {ShadowRoot} root
 * @returns {() => void} Stops.
 */
export function keepTypedKeys(root) {
  const stopped = new AbortController();
  const { signal } = stopped;
  /** @type {(event: KeyboardEvent) => boolean} */
  const isTyped = (event) => {
    const [target] = event.composedPath();
    const isOurs = target instanceof Element && target.getRootNode() === root;
    const isCommand = (event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph");
    return isOurs && !isCommand && !["Escape", "Tab"].includes(event.key);
  };
  /** @type {(event: any) => void} */
  const stop = (event) => void (isTyped(event) && event.stopPropagation());
  /** @type {(event: any) => void} Some pages listen in the capture phase, so characters stop there. */
  const stopCharacter = (event) => void (event.key?.length === 1 && stop(event));
  for (const name of ["keydown", "keypress", "keyup"]) {
    window.addEventListener(name, stopCharacter, { capture: true, signal });
    root.addEventListener(name, stop, { signal });
  }
  return () => stopped.abort();
}
