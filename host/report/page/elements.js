// Creates DOM elements and downloads, and formats numbers. Child strings become text nodes, never markup.

function createElement(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter(child => child !== null && child !== undefined && child !== false));
  return node;
}

function createButton(label, onClick) {
  const node = createElement('button', {type: 'button'}, label);
  node.addEventListener('click', onClick);
  return node;
}

function downloadUrl(name, url) {
  createElement('a', {href: url, download: name}).click();
}

function downloadText(name, type, text) {
  downloadUrl(name, URL.createObjectURL(new Blob([text], {type})));
}

// Text that a spreadsheet would evaluate as a formula is prefixed with an apostrophe.
function formatCsv(rows) {
  const formatCell = value =>
      typeof value === 'string' ? `"${value.replace(/^[=+\-@\t\r]/, '\'$&').replaceAll('"', '""')}"` : value ?? '';
  const names = [...new Set(rows.flatMap(Object.keys))];
  return [names, ...rows.map(row => names.map(name => row[name]))]
      .map(line => line.map(formatCell).join(',') + '\n')
      .join('');
}

function createCsvButton(name, rows) {
  return createButton('CSV', () => downloadText(`${name}.csv`, 'text/csv', formatCsv(rows)));
}

function formatFixed(value, decimals) {
  return value === null || value === undefined ? '' :
                                                 value.toFixed(decimals).replace(/^-(?=[0.]*$)/, '').replace('-', '−');
}

function formatCount(number) {
  return number.toLocaleString('en');
}

function appendUnits(name, units) {
  return units ? `${name} (${units})` : name;
}
