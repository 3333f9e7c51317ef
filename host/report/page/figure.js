// Creates figures: a Vega-Lite chart with a caption and download buttons.

// The Okabe-Ito palette, which is distinguishable under all common forms of colour blindness.
const COLOURS = ['#0072b2', '#e69f00', '#009e73', '#cc79a7', '#56b4e9', '#d55e00', '#b8a800'];
const BASELINE_COLOUR = '#555555';

const CHART_STYLE = {
  font: 'Helvetica, Arial, sans-serif',
  aria: false,
  view: {stroke: '#333'},
  axis: {
    labelFontSize: 12,
    titleFontSize: 13,
    titleFontWeight: 'normal',
    gridColor: '#e8e8e8',
    domainColor: '#333',
    tickColor: '#333',
    tickCount: 5,
    titleLimit: 300
  },
  axisQuantitative: {
    labelExpr:
        'abs(datum.value) >= 1e7 || datum.value && abs(datum.value) < 1e-5 ? format(datum.value, \'.4~e\') : datum.label'
  },
  axisX: {labelFlush: false},
  axisY: {labelFlush: true},
  legend: {labelFontSize: 12, titleFontSize: 13, titleFontWeight: 'normal', labelLimit: 260},
  title: {fontSize: 13, anchor: 'start', frame: 'group', limit: 320},
  concat: {spacing: 22},
};

const hasCharts = typeof vegaLite !== 'undefined';

// Charts render sequentially in page order. Painting after each one would double the total time.
const MIN_PAINT_INTERVAL_MS = 700;
let renderQueue = Promise.resolve();
let lastPaintTime = -Infinity;

async function yieldToBrowser() {
  if (performance.now() - lastPaintTime < MIN_PAINT_INTERVAL_MS) return;
  await new Promise(resolve => setTimeout(resolve));
  lastPaintTime = performance.now();
}

function enqueueRenderTask(task) {
  renderQueue = renderQueue.then(yieldToBrowser).then(task).catch(reportError);
}

// `rows` is the data for the CSV button, which is present even in a build without the chart packages.
function createFigure(name, caption, rows, spec) {
  const chart = createElement('div', {class: 'chart', role: 'img', 'aria-label': caption});
  let view;
  const buttons = [createCsvButton(name, rows)];
  if (hasCharts) {
    buttons.unshift(
        createButton('SVG', async () => downloadText(`${name}.svg`, 'image/svg+xml', await view.toSVG())),
        createButton('PNG', async () => downloadUrl(`${name}.png`, await view.toImageURL('png', 4))));
    enqueueRenderTask(async () => {
      view = new vega.View(
          vega.parse(vegaLite.compile({...spec, config: CHART_STYLE}).spec), {renderer: 'svg', container: chart});
      await view.runAsync();
    });
  }
  return createElement(
      'figure', {id: name}, chart,
      createElement('figcaption', {}, caption, ' ', createElement('span', {class: 'buttons'}, buttons)));
}

function getPanelLetter(index) {
  return String.fromCharCode(97 + index);
}

function formatPanelTitle(index, text) {
  return `(${getPanelLetter(index)}) ${text}`;
}

function createQuantitativeEncoding(field, title, overrides = {}) {
  return {field, type: 'quantitative', title, ...overrides};
}

// Returns the nearest-rank quantile of `values`; `probability` is in [0, 1].
function computeQuantile(values, probability) {
  const sorted = Float64Array.from(values).sort();
  return sorted[Math.round(probability * (sorted.length - 1))];
}

function computeExtent(values) {
  return [computeQuantile(values, 0), computeQuantile(values, 1)];
}
