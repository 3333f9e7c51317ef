// Creates the report's tables.

const SPLIT_LABELS = {
  cv: 'Cross-validation',
  test: 'Test',
  fit: 'Fit',
  new_station: 'Unseen stations',
  new_day: 'Unseen days'
};

const STAGE_LABELS = {
  read: 'Reading',
  prepare: 'Preparing',
  start_device: 'Starting the device',
  fit: 'Fitting',
  score: 'Scoring',
  checks: 'Checks',
  evaluate: 'Evaluating',
  write: 'Writing'
};

function createTable(id, head, body) {
  return createElement(
      'div', {class: 'scrollable'},
      createElement('table', {id}, createElement('thead', {}, head), createElement('tbody', {}, body)));
}

function createKeyValueTable(id, titles, pairs) {
  const createRow = tag => cells => createElement('tr', {}, cells.map(cell => createElement(tag, {}, String(cell))));
  return createTable(id, createRow('th')(titles), pairs.map(createRow('td')));
}

// Creates one table row per group and model, with a column group for each split.
function createScoreTable(view, id, rows, shouldShowGroups) {
  const splits = Object.keys(SPLIT_LABELS).filter(split => rows.some(row => row.split === split));
  const getFields = split => split.startsWith('new_') ? [['rms', 'RMS']] : [...STATISTICS, ['r', 'R']];
  const names = [...shouldShowGroups ? ['Group'] : [], 'Model', 'Setting'];
  const head = [
    createElement(
        'tr', {}, names.map(() => createElement('td', {})), createElement('td', {}),
        splits.map(split => createElement('th', {colspan: getFields(split).length}, SPLIT_LABELS[split]))),
    createElement(
        'tr', {}, names.map(name => createElement('th', {}, name)), createElement('th', {class: 'number'}, 'Rows'),
        splits.map(split => getFields(split).map(([, label]) => createElement('th', {class: 'number'}, label)))),
  ];
  const body = [...Map.groupBy(rows, row => JSON.stringify([row.group, row.model])).values()].map(modelRows => {
    const {group, model, setting, n} = modelRows[0];
    const cells = splits.map(split => getFields(split).map(([field]) => {
      const value = modelRows.find(row => row.split === split)?.[field];
      const isWorse = split.startsWith('new_') && model in view.run.models &&
          value > view.getScores(view.data.baseline, split)?.rms;
      return createElement(
          'td', {class: isWorse ? 'number worse' : 'number', 'data-split': split, 'data-score': field},
          field === 'r' ? formatFixed(value, 4) : view.formatNumber(value));
    }));
    const texts = [
      ...shouldShowGroups ? [group] : [], model,
      model === 'original' ? view.run.options.baseline[0] :
          shouldShowGroups ? setting :
                             view.describeSettings(model)
    ];
    return createElement(
        'tr',
        {class: !shouldShowGroups && model === view.data.best && 'best', 'data-group': group, 'data-model': model},
        texts.map(text => createElement('td', {}, text)), createElement('td', {class: 'number'}, formatCount(n)),
        cells);
  });
  return createTable(id, head, body);
}

function createRunTables(run) {
  const formatValue = value => Array.isArray(value) ? value.join(', ') :
      typeof value === 'object'                     ? Object.entries(value).map(pair => pair.join('=')).join(', ') :
                                                      value;
  const options = Object.entries(run.options)
                      .filter(([, value]) => value !== null && value !== false && formatValue(value) !== '')
                      .map(([name, value]) => [`--${name}`, formatValue(value)]);
  const rows = [
    ['Read', run.rows.read],
    ...Object.entries(run.rows.dropped).map(([reason, count]) => [`Dropped: ${reason}`, count]), ['Used', run.rows.used]
  ];
  const stages = Object.entries(STAGE_LABELS).filter(([stage]) => stage in run.seconds);
  const timings = [
    ...stages.map(([stage, label]) => [label, run.seconds[stage]]),
    ...Object.entries(run.models)
        .filter(([, model]) => model.seconds > 0)
        .map(([name, model]) => [`${name}, summed over threads`, model.seconds])
  ];
  const program = [
    ['tropofit', `${run.versions.tropofit}, ${run.command}`],
    ...run.input ? [['Table', run.input.path], ['Checksum', run.input.checksum]] : [],
    ['Device', [`${run.device.name} (${run.device.hardware})`, run.device.reason].filter(Boolean).join(', ')],
    ['Ranks', run.ranks]
  ];
  return [
    createElement(
        'div', {class: 'columns'},
        createKeyValueTable('rows', ['Rows', 'Count'], rows.map(([name, count]) => [name, formatCount(count)])),
        createKeyValueTable(
            'times', ['Stage', 'Seconds'], timings.map(([name, value]) => [name, formatFixed(value, 2)])),
        createKeyValueTable('program', ['Program', ''], program)),
    createKeyValueTable('options', ['Option', 'Value'], options),
  ];
}
