// Building blocks of a page. Every string becomes a text node, so none is ever read as markup.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat(Infinity).filter((child) => child));
  return node;
}

const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const known = Number.isFinite;
const indices = (count) => Array.from({ length: count }, (_, i) => i);
const extent = (values) =>
  values.reduce(([low, high], v) => [Math.min(low, v), Math.max(high, v)], [Infinity, -Infinity]);

function format(value, digits = 3) {
  if (!known(value)) return "–";
  const size = Math.abs(value), rounded = Number(value.toPrecision(digits));
  if (Number.isInteger(value) && size < 1e6) return String(value).replace("-", "−");
  return (size < 1e-3 || size >= 1e6 ? rounded.toExponential().replace("+", "") : String(rounded)).replaceAll("-", "−");
}

function show(title, ...parts) {
  document.title = `${title} · tikho`;
  filled(document.querySelector("main"), {}, [html("h1", {}, title), parts]);
}

const figureGrid = (...figures) => html("div", { class: "figures" }, figures);

function figure({ title, note }, ...parts) {
  return html("figure", {}, html("h3", {}, title), note && html("p", {}, note), parts);
}

function table(headings, rows) {
  const line = (tag, cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  return rows.length > 0 && html("table", {}, line("th", headings), rows.map((row) => line("td", row)));
}

// describe(x, y) gives the lines to show for a position in the drawing's own coordinates, or nothing.
function withTooltip(drawing, describe) {
  const tooltip = document.getElementById("tooltip");
  drawing.addEventListener("pointerleave", () => (tooltip.hidden = true));
  drawing.addEventListener("pointermove", (event) => {
    const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(drawing.getScreenCTM().inverse());
    tooltip.textContent = (describe(at.x, at.y) ?? []).filter((line) => line).join("\n");
    tooltip.hidden = !tooltip.textContent;
    tooltip.style.left = `${Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 20)}px`;
    tooltip.style.top = `${event.clientY - tooltip.offsetHeight - 8}px`;
  });
  return drawing;
}
