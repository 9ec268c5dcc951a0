// A reply's last block is replaced as it grows. A selection in it is put back, by its place in the text.

/** Returns a function that restores the selection, if its text has been replaced by then. */
export function rememberSelection() {
  const selection = getSelection();
  if (selection.isCollapsed) return () => {};
  const ends = [remember(selection.anchorNode, selection.anchorOffset), remember(selection.focusNode, selection.focusOffset)];
  return () => {
    if (ends.every(({ node }) => node.isConnected)) return;
    const [anchor, focus] = ends.map(find);
    if (anchor && focus) selection.setBaseAndExtent(...anchor, ...focus);
  };
}

function remember(node, offset) {
  const prose = node.parentElement?.closest(".prose");
  if (!prose) return { node, offset };
  const before = new Range();
  before.setStart(prose, 0);
  before.setEnd(node, offset);
  return { node, offset, prose, characters: before.toString().length };
}

function find({ node, offset, prose, characters }) {
  if (node.isConnected) return [node, offset];
  if (!prose?.isConnected) return null;
  const texts = document.createTreeWalker(prose, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    if (characters <= texts.currentNode.length) return [texts.currentNode, characters];
    characters -= texts.currentNode.length;
  }
  return [prose, prose.childNodes.length];
}
