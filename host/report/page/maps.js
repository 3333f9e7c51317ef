// Creates maps in an equirectangular projection that is true to scale at the central latitude, within size limits.

// Returns polylines of [longitude, latitude]. TopoJSON stores each point as a delta from the previous one.
function loadCoastlines() {
  const {arcs, objects, transform: {scale, translate}} =
      JSON.parse(document.getElementById('world').textContent || 'null') ?? {arcs: [], transform: {}};
  const usedArcs = new Set([objects?.land.arcs ?? objects?.land.geometries.map(shape => shape.arcs)].flat(Infinity).map(
      arc => arc < 0 ? ~arc : arc));
  return arcs.filter((arc, index) => usedArcs.has(index)).map(arc => {
    let [x, y] = [0, 0];
    return arc.map(([dx, dy]) => [(x += dx) * scale[0] + translate[0], (y += dy) * scale[1] + translate[1]]);
  });
}

class MapFrame {
  // `locations` has the columns x (longitude) and y (latitude), and the cell size in degrees or 0.
  constructor(locations, width) {
    const getSpan = values => computeExtent(values).reduce((low, high) => high - low);
    const positiveLons = locations.x.map(lon => (lon + 360) % 360);
    this.lons = getSpan(positiveLons) < 0.8 * getSpan(locations.x) ? positiveLons : locations.x;
    this.cellDegrees = locations.cell;
    const padRange = (values, minSpan, limits) => {
      const [low, high] = computeExtent(values);
      const radius = Math.max(0.53 * (high - low) + this.cellDegrees / 2, minSpan / 2);
      return [Math.max((low + high) / 2 - radius, limits[0]), Math.min((low + high) / 2 + radius, limits[1])];
    };
    const minSpan = Math.min(this.cellDegrees ? 0 : 4, 10 * Math.max(getSpan(this.lons), getSpan(locations.y), 1e-3));
    const lonScale =
        Math.max(Math.cos(computeExtent(locations.y).reduce((low, high) => low + high) * Math.PI / 360), 0.2);
    this.y = padRange(locations.y, Math.max(minSpan, 0.4 * lonScale * getSpan(this.lons)), [-90, 90]);
    this.x = padRange(
        this.lons, Math.max(minSpan, 0.7 * getSpan(this.y) / lonScale),
        this.lons === positiveLons ? [-180, 540] : [-180, 180]);
    const aspectRatio = getSpan(this.y) / (getSpan(this.x) * (getSpan(this.x) > 180 ? 1 : lonScale));
    this.width = Math.round(Math.min(width, 330 / aspectRatio));
    this.height = Math.max(Math.round(this.width * aspectRatio), 140);
    this.coastlines = this.projectCoastlines();
  }

  // Returns the coastlines in pixels. Omits segments outside the frame, and those across or along the date line.
  projectCoastlines() {
    const lines = [];
    for (const line of loadCoastlines()) {
      for (const lonOffset of [-360, 0, 360]) {
        const points = line.map(
            ([lon, lat]) =>
                [(lon + lonOffset - this.x[0]) / (this.x[1] - this.x[0]) * this.width,
                 (this.y[1] - lat) / (this.y[1] - this.y[0]) * this.height]);
        let polyline = null;
        for (let index = 1; index < points.length; ++index) {
          const [a, b] = [points[index - 1], points[index]];
          const isOutside = (axis, size) => Math.max(a[axis], b[axis]) < 0 || Math.min(a[axis], b[axis]) > size;
          const isSeam = Math.abs(line[index][0] - line[index - 1][0]) > 180 ||
              Math.min(Math.abs(line[index][0]), Math.abs(line[index - 1][0])) > 179.9;
          if (isSeam || isOutside(0, this.width) || isOutside(1, this.height)) {
            polyline = null;
            continue;
          }
          if (!polyline) lines.push(polyline = [a]);
          polyline.push(b);
        }
      }
    }
    return {type: 'MultiLineString', coordinates: lines};
  }

  // Returns the Vega-Lite spec of one map. Each of `rows` has lon, lat and the field that `colour` encodes.
  createPanel(title, rows, colour, tooltip) {
    const createDegreeEncoding = (field, domain, labelExpr) => createQuantitativeEncoding(
        field, null, {scale: {domain, nice: false, zero: false}, axis: {grid: false, labelExpr}});
    const lon = '(datum.value > 180 ? datum.value - 360 : datum.value)';
    const encoding = {
      x: createDegreeEncoding(
          'east', this.x, `format(abs(${lon}), '~f') + '°' + (${lon} % 180 == 0 ? '' : ${lon} < 0 ? 'W' : 'E')`),
      y: createDegreeEncoding(
          'lat', this.y,
          'format(abs(datum.value), \'~f\') + \'°\' + (datum.value == 0 ? \'\' : datum.value < 0 ? \'S\' : \'N\')'),
      color: colour,
      tooltip,
    };
    const cellHeight = this.cellDegrees / (this.y[1] - this.y[0]) * this.height;
    const mark = this.cellDegrees ? {
      type: 'rect',
      width: this.cellDegrees / (this.x[1] - this.x[0]) * this.width + 0.4,
      height: cellHeight + 0.4,
      clip: true
    } :
                                    {
                                      type: 'circle',
                                      opacity: 1,
                                      size: Math.min(70, Math.max(12, 0.35 * this.width * this.height / rows.length)),
                                      stroke: '#444',
                                      strokeWidth: 0.25
                                    };
    const coastLayer = {
      data: {values: [this.coastlines]},
      projection: {type: 'identity', scale: 1, translate: [0, 0]},
      mark: {type: 'geoshape', filled: false, stroke: '#333', strokeWidth: 0.7, clip: true}
    };
    const values = rows.map((row, index) => ({...row, east: this.lons[index]}));
    const dataLayer = {data: {values}, mark, encoding};
    return {
      title,
      width: this.width,
      height: this.height,
      layer: this.cellDegrees ? [dataLayer, coastLayer] : [coastLayer, dataLayer]
    };
  }

  describeBins(binName) {
    return this.cellDegrees ? `in cells of ${this.cellDegrees.toPrecision(2)}°` : `by ${binName}`;
  }

  // Returns a colour encoding that saturates at the 2 % tails of `values`. A diverging scale is centred on 0.
  createColourEncoding(field, title, values, isDiverging) {
    const maxMagnitude = computeQuantile(values.map(Math.abs), 0.98) || 1;
    const scale = isDiverging ?
        {scheme: 'redblue', reverse: true, domain: [-maxMagnitude, maxMagnitude]} :
        {scheme: 'viridis', domain: [computeQuantile(values, 0.02), computeQuantile(values, 0.98)]};
    return createQuantitativeEncoding(field, title, {
      scale: {...scale, clamp: true, nice: true},
      legend: {gradientLength: Math.min(this.height, 200), titleOrient: 'right', tickCount: 4}
    });
  }
}

// `seriesNames` names the series to compare, one per column.
function createErrorMaps(view, seriesNames) {
  const locations = view.figures.places;
  const frame = new MapFrame(locations, 400);
  const rowsBySeries = seriesNames.map(
      name => view.getBinRows(
          locations, name,
          index => ({station: locations.label[index], lat: locations.y[index], lon: locations.x[index]})));
  const panelRows = STATISTICS.map(([field, label], rowIndex) => {
    const colour = frame.createColourEncoding(
        field, appendUnits(label, view.units), rowsBySeries.flat().map(row => row[field]), field === 'bias');
    const tooltip = [{field: 'station'}, {field: 'n'}, {field, format: '.4~g'}];
    return {
      hconcat: seriesNames.map(
          (name, seriesIndex) => frame.createPanel(
              formatPanelTitle(rowIndex * seriesNames.length + seriesIndex, `${label}: ${view.getSeriesLabel(name)}`),
              rowsBySeries[seriesIndex], colour, tooltip)),
      resolve: {scale: {color: 'shared'}}
    };
  });
  return createFigure(
      'maps',
      `Bias, STD and RMS ${
          frame.describeBins(
              locations.label.some(Boolean) ?
                  'station' :
                  'position')}. The panels of a row share a colour scale, which saturates at the outer 2 % of values.`,
      rowsBySeries.flat(), {vconcat: panelRows, resolve: {scale: {color: 'independent'}}});
}

function createCalibrationMaps(locations) {
  const frame = new MapFrame(locations, 440);
  const [before, after] = locations.mean;
  const rows = locations.n.map((pixelCount, index) => ({
                                 lat: locations.y[index],
                                 lon: locations.x[index],
                                 pixels: pixelCount,
                                 before: before[index],
                                 after: after[index],
                                 difference: after[index] - before[index]
                               }));
  const createPwvEncoding = field =>
      frame.createColourEncoding(field, 'Precipitable water (mm)', [...before, ...after], false);
  const createPanel = (index, title, colour) => frame.createPanel(
      formatPanelTitle(index, title), rows, colour, [{field: colour.field, format: '.2f'}, {field: 'pixels'}]);
  const differenceEncoding =
      frame.createColourEncoding('difference', 'Difference (mm)', rows.map(row => row.difference), true);
  return createFigure(
      'maps',
      `Means of the calibrated pixels ${
          frame.describeBins('position')}. The colour scales saturate at the outer 2 % of values.`,
      rows, {
        vconcat: [
          {
            hconcat: [
              createPanel(0, 'Before: MODIS', createPwvEncoding('before')),
              createPanel(1, 'After: calibrated', createPwvEncoding('after'))
            ],
            resolve: {scale: {color: 'shared'}}
          },
          createPanel(2, 'After minus before', differenceEncoding)
        ],
        resolve: {scale: {color: 'independent'}},
      });
}
