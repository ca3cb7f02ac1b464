// Bring a page up to date in place, so that focus, scrolling and half-typed text survive.

// What these hold belongs to the browser's side.
const LEFT_ALONE = ".chart, #compare, #find";

export function patch(parent, fresh) {
  let cursor = parent.firstChild;
  const removeUpTo = (end) => {
    while (cursor !== end) {
      const next = cursor.nextSibling;
      cursor.remove();
      cursor = next;
    }
  };
  for (const node of [...fresh.childNodes]) {
    const old = counterpart(node, cursor);
    if (old) {
      removeUpTo(old);
      cursor = old.nextSibling;
      update(old, node);
    } else {
      parent.insertBefore(node, cursor);
    }
  }
  removeUpTo(null);
}

function counterpart(node, cursor) {
  while (node.id && cursor && cursor.id !== node.id) cursor = cursor.nextSibling;
  return cursor?.nodeName === node.nodeName && cursor.id === node.id ? cursor : null;
}

function update(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !["open", "aria-busy"].includes(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (!old.matches(LEFT_ALONE)) patch(old, fresh);
}
