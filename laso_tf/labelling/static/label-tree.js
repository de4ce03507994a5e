// The labels as a tree: a group's members under its name, and a path's levels under each other.

/** Gives the roots. A node has a `key`, its `text`, its `children`, and perhaps its `label`, or `isGroup`. */
export function treeOf(labels) {
  const root = { key: "", children: new Map() };
  const child = (parent, text, isGroup = false) => {
    const key = `${parent.key}${isGroup ? "\n" : "|"}${text.toLowerCase()}`;
    if (!parent.children.has(key)) parent.children.set(key, { key, text, isGroup, children: new Map() });
    return parent.children.get(key);
  };
  for (const label of labels) {
    const levels = levelsOf(label.name), top = label.group ? child(root, label.group, true) : root;
    const parent = levels.slice(0, -1).reduce((above, level) => child(above, level), top);
    let node = child(parent, levels.at(-1));
    if (node.label) node = child(parent, label.name); // Two spellings of one path.
    node.label = label;
  }
  return [...root.children.values()];
}

export function levelsOf(name) {
  const levels = name.split("|").map((level) => level.trim()).filter(Boolean);
  return levels.length ? levels : [name];
}

/** The nodes from top to bottom, each with its `depth`, without what lies below one that is not open. */
export function lines(nodes, isOpen = () => true, depth = 0) {
  return nodes.flatMap((node) => [{ node, depth }, ...(node.children.size && isOpen(node) ? lines([...node.children.values()], isOpen, depth + 1) : [])]);
}
