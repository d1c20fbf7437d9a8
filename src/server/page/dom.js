export const find = (id) => document.getElementById(id);

// A child that is a string becomes text, never markup.
export function element(tag, children = [], properties = {}) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function button(label, onclick, properties = {}) {
  return element("button", [label], { type: "button", className: "quiet", onclick, ...properties });
}

// `navigator.clipboard` is missing on a page that came over plain HTTP from another machine.
export function copyButton(text) {
  const node = button("Copy", () => {
    const field = element("textarea", [], { value: text(), readOnly: true });
    node.after(field);
    field.select();
    node.textContent = document.execCommand("copy") ? "Copied" : "Not copied";
    field.remove();
    node.focus();
    setTimeout(() => (node.textContent = "Copy"), 1500);
  });
  return node;
}

export function download(name, type, text) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  element("a", [], { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// Enter submits and Shift+Enter starts a line.
export function onEnter(field, submit) {
  field.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    submit();
  });
}
