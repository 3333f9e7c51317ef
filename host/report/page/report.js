// Builds the page from the data of results_page.cpp or, for a calibration, of map_report.cpp.

// The data and number formatting that a report's figures and tables have in common.
class ReportView {
  constructor(data) {
    this.data = data;
    this.run = data.run;
    this.figures = data.figures;
    this.split = data.scores[0].split;
    this.target = data.run.options.target;
    // Without declared units, use the suffix of the target column's name, or else the recipe's unit.
    this.units = data.figures?.target_units || (data.figures?.target_column ?? this.target).match(/_(mm|cm|m)$/)?.[1] ||
        (data.run.options.recipe ? 'mm' : '');
    this.series = data.figures?.series ?? Object.keys(data.run.models);
    this.colours = [...this.series[0] === data.baseline ? [BASELINE_COLOUR] : [], ...COLOURS];
    this.predictionsLabel = {cv: 'Out-of-fold predictions', fit: 'Fitted values', test: 'Predictions'}[this.split];
    const referenceRms = this.getScores(data.baseline ?? data.best).rms;
    this.decimals = referenceRms > 0 ? Math.max(3 - Math.floor(Math.log10(referenceRms)), 2) : 3;
    this.isExponential = this.decimals > 9 || referenceRms > 1e7;
  }

  formatNumber(value) {
    return this.isExponential ? value?.toExponential(3) ?? '' : formatFixed(value, this.decimals);
  }

  // Returns the selected hyperparameters of `model`, with a range for each that differs between groups.
  describeSettings(model) {
    const selectedPoints = this.data.grids[model]?.filter(point => point.chosen > 0) ?? [];
    const ranges = Object.keys(selectedPoints[0]?.settings ?? {})
                       .map(name => [name, ...computeExtent(selectedPoints.map(point => point.settings[name]))]);
    const varying =
        ranges.filter(([, low, high]) => low < high).map(([name, low, high]) => `${name} ${low} to ${high}`);
    return [...varying, this.getScores(model).setting].filter(Boolean).join(', ');
  }

  getScores(model, split = this.split) {
    return this.data.scores.find(row => row.group === 'all' && row.model === model && row.split === split);
  }

  getSeriesLabel(name) {
    return name === this.data.baseline ? `baseline ${name === 'original' ? this.run.options.baseline[0] : name}` : name;
  }

  formatWithUnits(value) {
    return `${this.formatNumber(value)} ${this.units}`.trimEnd();
  }

  // Returns one row per bin: the columns from `getBinColumns(index)`, then the scores of the series `name`.
  getBinRows(bins, name, getBinColumns) {
    const seriesIndex = this.figures.series.indexOf(name);
    return bins.n.map((n, index) => {
      const [bias, std] = [bins.mean[seriesIndex][index], bins.std[seriesIndex][index]];
      return {
        model: this.getSeriesLabel(name),
        ...getBinColumns(index),
        n,
        bias,
        std,
        rms: Number(Math.hypot(bias, std).toPrecision(6))
      };
    });
  }
}

function createSection(title, ...content) {
  const children = content.flat().filter(Boolean);
  return children.length > 0 && createElement('section', {}, createElement('h2', {}, title), children);
}

function createSummary(view) {
  const {best, baseline, warnings} = view.data;
  const {rms, n} = view.getScores(best);
  const setting = view.describeSettings(best);
  const {folds: foldCount, 'fold-by': foldBy, 'fold-column': foldColumn} = view.run.options;
  const method = view.split !== 'cv' ? '' :
                                       `, in ${foldCount} ${
                                           foldBy ? `folds by ${foldBy}` :
                                               foldColumn ? `folds from ${foldColumn}` :
                                                            'random folds'}`;
  let improvementText = '';
  if (baseline !== null && view.getScores(baseline).rms > 0) {
    const change = 100 * (1 - rms / view.getScores(baseline).rms);
    improvementText = ` That is ${formatFixed(Math.abs(change), 1)} % ${change >= 0 ? 'below' : 'above'} the ${
        view.formatWithUnits(view.getScores(baseline).rms)} of the ${view.getSeriesLabel(baseline)}.`;
  }
  const holdoutTexts =
      [['new_station', 'at unseen stations'], ['new_day', 'on unseen days']]
          .filter(([split]) => view.getScores(best, split))
          .map(([split, description]) => `${view.formatWithUnits(view.getScores(best, split).rms)} ${description}`);
  return [
    createElement('h1', {}, `${view.run.command === 'evaluate' ? 'Evaluation' : 'Models'} of ${view.target}`),
    createElement(
        'p', {class: 'lead', id: 'summary'}, 'The best model is ', createElement('strong', {}, best),
        setting && ` (${setting})`, ', with an RMS of ', createElement('strong', {}, view.formatWithUnits(rms)),
        ` on ${formatCount(n)} rows${method}.${improvementText}`,
        holdoutTexts.length > 0 && ` Its RMS is ${holdoutTexts.join(' and ')}.`),
    warnings.map(warning => createElement('p', {class: 'warning'}, warning)),
  ];
}

// Creates a figure of the baseline beside one model, with a menu that selects the model.
function createComparisonFigure(view, createSeriesFigure) {
  const models = view.series.filter(name => name !== view.data.baseline);
  const renderModel = model => {
    const figure = createSeriesFigure(view, view.data.baseline === null ? [model] : [view.data.baseline, model]);
    if (figure === null || models.length === 1) return figure;
    const menu = createElement(
        'select', {'aria-label': 'Model'},
        models.map(name => createElement('option', {value: name, selected: name === model}, name)));
    menu.addEventListener('change', () => figure.replaceWith(renderModel(menu.value) ?? figure));
    figure.querySelector('.buttons').append(menu);
    return figure;
  };
  return renderModel(models[0]);
}

function createResultsPage(data) {
  const view = new ReportView(data);
  const figures = data.figures;
  const groupRows = data.scores.filter(row => row.group !== 'all');
  const pooledRows = data.scores.filter(row => row.group === 'all');
  return [
    createSummary(view),
    createSection(
        'Scores', createScoreTable(view, 'scores', pooledRows, false),
        createElement(
            'p', {class: 'note'}, `An error is the estimate minus the target${view.units && `, in ${view.units}`}. `,
            view.split === 'cv' && 'Fit scores are in-sample, from the model trained on all rows. ',
            createCsvButton('scores', data.scores)),
        groupRows.length > 0 &&
            createElement(
                'details', {}, createElement('summary', {}, 'By group'),
                createScoreTable(view, 'groups', groupRows, true))),
    createSection('Hyperparameters', createGridFigure(view)),
    figures &&
        [
          createSection(
              'Prediction against target', figures.density && createComparisonFigure(view, createDensityFigure)),
          createSection('Error in time', createTimeFigures(view)),
          createSection(
              'Error in space', figures.places?.n.length > 1 && createComparisonFigure(view, createErrorMaps),
              createHemisphereFigure(view)),
          createSection(
              figures.heights ? 'Error by height and by size of the target' : 'Error by size of the target',
              createBinnedFigures(view)),
        ],
    createSection('Importance of the features', createImportanceFigure(view)),
    createSection('Run details', createRunTables(data.run)),
  ];
}

function createCalibrationPage({places: locations, counts, attributes}) {
  const pixelCount = locations.n.reduce((sum, n) => sum + n);
  const [before, after] =
      locations.mean.map(means => means.reduce((sum, mean, index) => sum + mean * locations.n[index], 0) / pixelCount);
  return [
    createElement('h1', {}, attributes.title),
    createElement(
        'p', {class: 'lead', id: 'summary'},
        `The mean of ${formatCount(pixelCount)} pixels goes from ${formatFixed(before, 2)} mm to `,
        createElement('strong', {}, `${formatFixed(after, 2)} mm`), '.'),
    createSection('Maps', createCalibrationMaps(locations)),
    createSection(
        'Run details', createElement('pre', {class: 'scrollable'}, `${counts}\n${attributes.model}`),
        createKeyValueTable(
            'program', ['Program', ''],
            [
              ['Command', attributes.history], ['Granules', attributes.source],
              ['MODIS values', attributes.modis_method]
            ])),
  ];
}

const data = JSON.parse(document.getElementById('data').textContent);
document.querySelector('main').replaceWith(createElement(
    'main', {}, data.kind === 'results' ? createResultsPage(data) : createCalibrationPage(data),
    createElement(
        'p', {class: hasCharts ? 'note' : 'warning'},
        hasCharts ? 'Drawn with Vega and Vega-Lite. The coastlines are Natural Earth\'s.' :
                    'This tropofit was built without its chart packages, so the figures are available only as CSV.')));
document.title = document.querySelector('h1').textContent;
enqueueRenderTask(() => document.body.dataset.drawn = Math.round(performance.now()));
