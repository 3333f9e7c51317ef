// Creates the figures of a sweep or an evaluation, except the maps. `view` is the `ReportView` of report.js.

const STATISTICS = [['bias', 'Bias'], ['std', 'STD'], ['rms', 'RMS']];
const MS_PER_DAY = 86400 * 1000;
const MONTHS = ['Jan', 'Feb', 'Mar', 'Apr', 'May', 'Jun', 'Jul', 'Aug', 'Sep', 'Oct', 'Nov', 'Dec'];
const HYPERPARAMETER_LABELS = {
  spread: 'Spread (scaled features)',
  hidden: 'Hidden neurons',
  trees: 'Trees',
  mtry: 'Features tried',
  tries: 'Features tried',
  min_leaf: 'Minimum rows per leaf',
  rounds: 'Boosted trees',
  depth: 'Depth',
  learning_rate: 'Learning rate',
  random_cuts: 'Random cuts'
};

// Returns a slice of the grid for each hyperparameter that varies, with the others fixed at the point that the most
// groups selected.
function getGridSlices(grids) {
  return Object.entries(grids).flatMap(([model, grid]) => {
    const {settings} = grid.reduce((mode, point) => point.chosen > mode.chosen ? point : mode);
    return Object.keys(settings)
        .map(name => {
          const isInSlice = point =>
              Object.entries(settings).every(([key, value]) => key === name || point.settings[key] === value);
          const rows = grid.filter(isInSlice).map(point => ({
                                                    model,
                                                    hyperparameter: name,
                                                    value: point.settings[name],
                                                    cv: point.cv,
                                                    fit: point.fit,
                                                    chosen: point.chosen
                                                  }));
          return {model, name, selectedValue: settings[name], rows};
        })
        .filter(slice => slice.rows.length > 1);
  });
}

function createGridFigure(view) {
  const slices = getGridSlices(view.data.grids);
  if (slices.length === 0) return null;
  const edgeNotes = [];
  const lineEncoding = {
    field: 'line',
    type: 'nominal',
    title: null,
    scale: {domain: ['Cross-validation', 'Fit', 'Chosen'], range: [COLOURS[0], '#999999', COLOURS[5]]},
    legend: {orient: 'top'}
  };
  const panels = slices.map(({model, name, selectedValue, rows}, index) => {
    const values = rows.map(row => row.value);
    const [low, high] = computeExtent(values);
    const isAtEdge =
        (selectedValue === low || selectedValue === high) && !view.data.limits[name].includes(selectedValue);
    if (isAtEdge) {
      edgeNotes.push(`${selectedValue === low ? 'smaller' : 'larger'} values in (${getPanelLetter(index)})`);
    }
    const isLogarithmic = low > 0 && values.length > 2 && computeQuantile(values, 0.5) < 0.35 * high;
    const createLineData = (line, field, lineRows) =>
        ({values: lineRows.map(row => ({line, value: row.value, rms: row[field]}))});
    return {
      title: formatPanelTitle(index, `${model}: ${name} ${selectedValue}${isAtEdge ? ', at the grid\'s edge' : ''}`),
      width: 250,
      height: 180,
      encoding: {
        x: createQuantitativeEncoding('value', HYPERPARAMETER_LABELS[name] ?? name, {
          scale: {
            type: isLogarithmic ? 'log' : 'linear',
            nice: false,
            padding: 10,
            ...!isLogarithmic &&
                {
                  zero: false
                }
          },
          axis: values.length <= 9 ? {values, tickCount: 20, format: '~g'} : {}
        }),
        y: createQuantitativeEncoding('rms', appendUnits('RMS', view.units), {scale: {zero: false}}),
        color: lineEncoding,
        tooltip: [{field: 'value'}, {field: 'rms', format: '.5~g'}],
      },
      layer: [
        {data: createLineData('Fit', 'fit', rows), mark: {type: 'line', strokeDash: [4, 3]}},
        {data: createLineData('Cross-validation', 'cv', rows), mark: {type: 'line', point: rows.length < 30}}, {
          data: createLineData('Chosen', 'cv', rows.filter(row => row.chosen > 0)),
          mark: {type: 'point', size: 150, strokeWidth: 2, opacity: 1}
        }
      ],
    };
  });
  const poolingNote =
      view.run.options['group-by'] ? ' The RMS is pooled over the groups, and each group\'s choice is marked.' : '';
  return createFigure(
      'hyperparameters',
      `RMS against each hyperparameter, with the others at their chosen values.${poolingNote}${
          edgeNotes.length > 0 ?
              ` A choice at the edge of its grid may not be the best, so also try ${edgeNotes.join(', ')}.` :
              ''}`,
      slices.flatMap(slice => slice.rows), {concat: panels, columns: 3});
}

function createDensityFigure(view, seriesNames) {
  const {width, series} = view.figures.density;
  const rowsBySeries = seriesNames.map(name => {
    const {x, y, n} = series[view.figures.series.indexOf(name)];
    return n.map((rowCount, cellIndex) => ({
                   model: view.getSeriesLabel(name),
                   target_from: x[cellIndex] * width,
                   target_to: (x[cellIndex] + 1) * width,
                   estimate_from: y[cellIndex] * width,
                   estimate_to: (y[cellIndex] + 1) * width,
                   rows: rowCount
                 }));
  });
  const rows = rowsBySeries.flat();
  if (rows.length === 0) return null;
  const domain =
      computeExtent(rows.flatMap(row => [row.target_from, row.target_to, row.estimate_from, row.estimate_to]));
  const scale = {domain, nice: false, zero: false};
  const maxRowCount = Math.max(10, computeQuantile(rows.map(row => row.rows), 1));
  let outsideRowCount = 0;
  const panels = seriesNames.map((name, seriesIndex) => {
    const scores = view.getScores(name);
    outsideRowCount =
        Math.max(outsideRowCount, rowsBySeries[seriesIndex].reduce((remaining, row) => remaining - row.rows, scores.n));
    const text = [
      ...STATISTICS.map(([field, label]) => `${label} = ${view.formatWithUnits(scores[field])}`),
      `R = ${formatFixed(scores.r, 4)}`, `n = ${formatCount(scores.n)}`
    ];
    const x =
        createQuantitativeEncoding('target_from', appendUnits(view.target, view.units), {scale, axis: {grid: false}});
    const y = createQuantitativeEncoding(
        'estimate_from', appendUnits(name === view.data.baseline ? 'Baseline' : 'Prediction', view.units),
        {scale, axis: {grid: false}});
    return {
      title: formatPanelTitle(
          seriesIndex,
          `${
              seriesNames.length === 1 ? '' :
                  seriesIndex === 0    ? 'Before: ' :
                                         'After: '}${view.getSeriesLabel(name)}`),
      width: 360,
      height: 360,
      layer: [
        {
          data: {values: rowsBySeries[seriesIndex]},
          mark: {type: 'rect'},
          encoding: {
            x,
            y,
            x2: {field: 'target_to'},
            y2: {field: 'estimate_to'},
            color: createQuantitativeEncoding('rows', 'Rows per cell', {
              scale: {type: 'log', scheme: 'viridis', domain: [1, maxRowCount]},
              legend: {
                titleOrient: 'right',
                format: ',d',
                values: [1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7].filter(count => count <= maxRowCount)
              }
            })
          }
        },
        {
          data: {values: domain.map(end => ({target_from: end, estimate_from: end}))},
          mark: {type: 'line', color: '#000', strokeWidth: 1, strokeDash: [5, 4]},
          encoding: {x, y}
        },
        {
          data: {values: [{text}]},
          mark: {type: 'text', x: 10, y: 10, align: 'left', baseline: 'top', fontSize: 12, lineHeight: 15},
          encoding: {text: {field: 'text'}}
        },
      ],
    };
  });
  return createFigure(
      'density',
      `${view.predictionsLabel} against the target. The dashed line is 1:1.${
          outsideRowCount ? ` Rows outside a panel: at most ${formatCount(outsideRowCount)}.` : ''}`,
      rows, {hconcat: panels, resolve: {scale: {color: 'shared'}}});
}

// Creates one panel each for bias, STD and RMS, with all series. `getBinColumns(index)` returns the columns that
// identify a bin. Returns null if `bins` is null.
function createErrorFigure(view, name, caption, bins, getBinColumns, {x, mark, isStacked}) {
  if (!bins) return null;
  const rows = view.figures.series.flatMap(series => view.getBinRows(bins, series, getBinColumns));
  const domain = view.figures.series.map(series => view.getSeriesLabel(series));
  const isBar = mark?.type === 'bar';
  const panels = STATISTICS.map(([field, label], index) => ({
                                  title: formatPanelTitle(index, label),
                                  width: isStacked ? 880 : 255,
                                  height: isStacked ? 130 : 190,
                                  mark: mark ?? {
                                    type: 'line',
                                    strokeWidth: 1.5,
                                    point: bins.n.length <= 40 &&
                                        {
                                          size: 22
                                        }
                                  },
                                  encoding: {
                                    x: isStacked && index < 2 ? {...x, title: null} : x,
                                    y: createQuantitativeEncoding(field, appendUnits(label, view.units)),
                                    color: {
                                      field: 'model',
                                      type: 'nominal',
                                      title: null,
                                      scale: {domain, range: view.colours},
                                      legend: {orient: 'top'}
                                    },
                                    tooltip: [{field: 'model'}, {field: 'n'}, {field, format: '.4~g'}],
                                    ...isBar && {xOffset: {field: 'model', scale: {domain}}},
                                  },
                                }));
  return createFigure(name, `Bias, STD and RMS ${caption}.`, rows, {
    data: {values: rows.toSorted((a, b) => domain.indexOf(b.model) - domain.indexOf(a.model)).map(row => ({...row}))},
    [isStacked ? 'vconcat' : 'hconcat']: panels
  });
}

function createTimeFigures(view) {
  const {days, months, days_per_bin: daysPerBin} = view.figures;
  const getDayColumn = index => ({day: new Date(Math.round(days.x[index]) * MS_PER_DAY).toISOString().slice(0, 10)});
  const isLongPeriod = days && days.x.at(-1) - days.x[0] > 150;
  const dateEncoding = {
    field: 'day',
    type: 'temporal',
    title: 'Date (UTC)',
    scale: {type: 'utc'},
    axis: {
      format: isLongPeriod ? '%b %Y' : '%-d %b %Y',
      tickCount: days?.n.length < 9 && !isLongPeriod ? days.n.length - 1 : 8
    }
  };
  const monthEncoding = {field: 'month', type: 'ordinal', title: 'Month', sort: MONTHS, axis: {labelAngle: -90}};
  return [
    createErrorFigure(
        view, 'days', daysPerBin > 1 ? `in periods of ${daysPerBin} days` : 'by day', days, getDayColumn,
        {x: dateEncoding, isStacked: true}),
    createErrorFigure(
        view, 'months', 'by month of the year', months, index => ({month: MONTHS[months.x[index] - 1]}),
        {x: monthEncoding})
  ];
}

function createHemisphereFigure(view) {
  const bins = view.figures.hemispheres;
  return createErrorFigure(
      view, 'hemispheres', 'by hemisphere', bins, index => ({hemisphere: index === 0 ? 'Northern' : 'Southern'}),
      {x: {field: 'hemisphere', type: 'nominal', title: 'Hemisphere', axis: {labelAngle: 0}}, mark: {type: 'bar'}});
}

function createBinnedFigures(view) {
  const {heights, targets, height_units: heightUnits} = view.figures;
  const createXEncoding = (field, title) => ({x: createQuantitativeEncoding(field, title, {scale: {zero: false}})});
  return [
    createErrorFigure(
        view, 'heights', 'in bins of height', heights, index => ({height: heights.x[index]}),
        createXEncoding('height', appendUnits('Height', heightUnits || 'm'))),
    createErrorFigure(
        view, 'targets', 'in bins of the target', targets, index => ({target: targets.x[index]}),
        createXEncoding('target', appendUnits(view.target, view.units)))
  ];
}

function createImportanceFigure(view) {
  const names = view.series.filter(name => view.run.models[name]?.importance);
  const rows = names.flatMap(model => view.run.models[model].importance.map(entry => ({model, ...entry})));
  if (rows.length === 0) return null;
  const order = [...new Set(rows.toSorted((a, b) => names.indexOf(a.model) - names.indexOf(b.model) || b.rise - a.rise)
                                .map(row => row.feature))];
  return createFigure(
      'importance',
      'Permutation importance: the increase in out-of-fold RMS when one input is shuffled. Correlated inputs split their importance.',
      rows, {
        data: {values: rows},
        width: 520,
        height: order.length * (9 * names.length + 12),
        mark: 'bar',
        encoding: {
          x: createQuantitativeEncoding('rise', appendUnits('Increase in RMS', view.units)),
          y: {field: 'feature', type: 'nominal', title: null, scale: {domain: order}, axis: {labelLimit: 400}},
          yOffset: {field: 'model', scale: {domain: names}},
          color: {
            field: 'model',
            type: 'nominal',
            title: null,
            scale: {domain: names, range: names.map(name => view.colours[view.series.indexOf(name)])}
          },
          tooltip: [{field: 'model'}, {field: 'rise', format: '.4~g'}],
        },
      });
}
