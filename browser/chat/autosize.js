/**
 * Makes a text box grow with its text where CSS has no `field-sizing`, as in Safari before 26.2.
 * @param {HTMLTextAreaElement} box
 * @returns {() => void} Call it when a script may have changed the text.
 */
export function autosize(box) {
  if (CSS.supports("field-sizing", "content")) return () => {};
  let fitted = "";
  const fit = () => {
    const { parentElement: parent, style } = box;
    const layout = `${box.offsetWidth} ${box.value}`;
    if (!parent || layout === fitted) return;
    fitted = layout;
    // While the box is measured, the list around it must not move.
    parent.style.minHeight = `${parent.offsetHeight}px`;
    style.height = "";
    if (box.value && box.offsetWidth)
      style.height = `${box.scrollHeight + box.offsetHeight - box.clientHeight}px`;
    parent.style.minHeight = "";
  };
  box.addEventListener("input", fit);
  new ResizeObserver(() => requestAnimationFrame(fit)).observe(box);
  return fit;
}
