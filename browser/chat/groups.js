import { arrange, h } from "../elements/dom.js";

const GROUP_SIZE = 40;

/**
 * Like `arrange`, with the elements in groups that the browser lays out and paints as one, so a
 * frame's cost grows with the groups, not the messages. An element never changes its group.
 * @param {Element} parent
 * @param {HTMLElement[]} elements
 */
export function arrangeInGroups(parent, elements) {
  /** @type {Map<HTMLElement, HTMLElement[]>} */
  const groups = new Map();
  /** @type {HTMLElement[] | undefined} */
  let members;
  for (const element of elements) {
    const home = element.parentElement;
    if (home && !groups.has(home)) {
      members = [];
      groups.set(home, members);
    } else if (!members || (!home && members.length >= GROUP_SIZE)) {
      members = [];
      groups.set(h("div", { class: "group" }), members);
    }
    members.push(element);
  }
  arrange(parent, [...groups.keys()]);
  for (const [group, members] of groups) arrange(group, members);
}
