const byId = (id) => document.getElementById(id);
const MODELS = JSON.parse(byId("data").textContent);
const STEPS_EACH_SIDE = 5;

const model = () => MODELS[byId("model").selectedIndex];
const layer = () => model().layers[byId("layer").selectedIndex];
const unit = () => byId("unit").selectedIndex;
const step = () => byId("step").valueAsNumber;
const steps = () => model().inputs.length;
// A value that is narrower than the layer's widest has an empty row for the last units.
const rowOf = (series, index = unit()) => series.rows[Math.floor(index / series.share)] ?? [];
const seriesNamed = (name) => layer().series.find((series) => series.name === name);
const shown = (value) => (Number.isFinite(value) ? String(Number(value.toPrecision(3))) : "not finite");
const largest = (row) => row.reduce((most, value) => Math.max(most, Math.abs(value)), 0);

// Strings become text nodes, so that labels are never read as HTML.
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function heading(title, value) {
  return element("div", { className: "heading" }, element("span", {}, title), value);
}

function fill(id, names) {
  const before = byId(id).value;
  byId(id).replaceChildren(...names.map((name) => element("option", {}, name)));
  byId(id).selectedIndex = Math.max(0, names.indexOf(before));
}

function goTo(newStep, newUnit = unit()) {
  byId("step").value = newStep;
  byId("unit").selectedIndex = Math.min(Math.max(newUnit, 0), layer().units - 1);
  draw();
}

function surface(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return { pen, width, height, x: (at) => ((at + 0.5) * width) / steps() };
}

function stroke(pen, colour, points) {
  pen.strokeStyle = colour;
  pen.beginPath();
  points.forEach((point) => pen.lineTo(...point));
  pen.stroke();
}

function stepAt(event) {
  return Math.floor((event.offsetX / event.target.clientWidth) * steps());
}

function drawSequence() {
  const first = Math.max(0, Math.min(step() - STEPS_EACH_SIDE, steps() - 2 * STEPS_EACH_SIDE - 1));
  const near = [...model().inputs.keys()].slice(first, first + 2 * STEPS_EACH_SIDE + 1);
  const rows = {
    step: String,
    input: (at) => model().inputs[at],
    target: (at) => model().targets[at],
    loss: (at) => (model().scored[at] ? shown(model().losses[at]) : ""),
  };
  const cell = (text, at) => element("td", { className: at === step() ? "now" : "", onclick: () => goTo(at) }, text);
  byId("sequence").replaceChildren(
    ...Object.entries(rows).map(([name, text]) =>
      element("tr", {}, element("th", {}, name), ...near.map((at) => cell(text(at), at))),
    ),
  );
}

function drawChart(series) {
  const row = rowOf(series);
  const canvas = element("canvas", { onclick: (event) => goTo(stepAt(event)) });
  byId("charts").append(heading(series.title, element("output", { id: `now-${series.name}` }, shown(row[step()]))), canvas);
  const { pen, width, height, x } = surface(canvas);
  const top = Math.max(largest(row), series.gate ? 1 : 0) || 1;
  const bottom = series.gate ? 0 : -top;
  const y = (value) => 3 + ((top - value) / (top - bottom)) * (height - 6);
  stroke(pen, "#ccc", [[0, y(0)], [width, y(0)]]);
  stroke(pen, "#1a1a1a", [[x(step()), 0], [x(step()), height]]);
  pen.lineWidth = 1.5;
  stroke(pen, series.gate ? "#009e73" : "#0072b2", row.map((value, at) => [x(at), y(value ?? NaN)]));
  pen.fillStyle = "#595959";
  pen.fillText(shown(top), 2, 10);
  pen.fillText(shown(bottom), 2, height - 4);
}

function drawMap() {
  const series = layer().series.at(-1 - byId("mapped").selectedIndex);
  const top = (series.gate ? 1 : largest(series.rows.map(largest))) || 1;
  const image = new ImageData(steps(), layer().units);
  for (let index = 0; index < layer().units; index++) {
    rowOf(series, index).forEach((value, at) => {
      const colour = value < 0 ? [33, 102, 172] : [178, 24, 43];
      image.data.set([...colour, (255 * Math.abs(value)) / top], 4 * (index * steps() + at));
    });
  }
  const pixels = element("canvas", { width: image.width, height: image.height });
  pixels.getContext("2d").putImageData(image, 0, 0);
  const { pen, width, height, x } = surface(byId("map"));
  pen.imageSmoothingEnabled = false;
  pen.drawImage(pixels, 0, 0, width, height);
  pen.strokeRect(0, (unit() * height) / layer().units, width, height / layer().units);
  stroke(pen, "#1a1a1a", [[x(step()), 0], [x(step()), height]]);
}

function recorded([kind, name]) {
  const before = layer().backwards ? step() + 1 : step() - 1;
  return rowOf(seriesNamed(name))[kind === "prev" ? before : step()] ?? 0;
}

function reach(name) {
  return Math.max(1, Math.ceil(largest(rowOf(seriesNamed(name)))));
}

function slider(leaf, values, onChange) {
  const [name, series] = [leafName(leaf), seriesNamed(leaf[1])];
  const [number, max] = [element("output", {}, shown(values.get(name))), reach(series.name)];
  const input = element("input", { id: `set-${name}`, type: "range", min: series.gate ? 0 : -max, max, step: "any" });
  input.value = values.get(name);
  input.oninput = () => {
    values.set(name, input.valueAsNumber);
    number.textContent = shown(input.valueAsNumber);
    onChange();
  };
  const title = leaf[0] === "prev" ? `${series.title.replace(series.name, name)}, a step before` : series.title;
  return element("label", {}, heading(title, number), input);
}

function result(name, formula, values) {
  const [value, before] = [evaluate(formula, values), recorded(["value", name])];
  values.set(name, value);
  const place = (at) => 50 + (50 * at) / Math.max(reach(name), Math.abs(value) || 0);
  const span = `left: ${place(Math.min(value, 0))}%; right: ${100 - place(Math.max(value, 0))}%`;
  return element(
    "div",
    { className: "result" },
    element("div", { className: "formula" }, `${name} = ${written(formula)}`),
    element(
      "div",
      { className: "bar" },
      element("span", { className: "changed", style: span }),
      element("span", { className: "recorded", style: `left: ${place(before)}%` }),
    ),
    heading(`recorded ${shown(before)}`, element("output", { id: `result-${name}` }, shown(value))),
  );
}

function drawWhatIf() {
  const followsHiddenStep = layer().backwards && step() === steps() - 1 && model().length > steps();
  const formulas = followsHiddenStep ? [] : layer().formulas.filter(([, formula]) => canEvaluate(formula));
  const derived = new Set(formulas.map(([name]) => name));
  const leaves = formulas.flatMap(([, formula]) => parts(formula)).filter(leafName);
  const free = new Map(leaves.filter((leaf) => !derived.has(leafName(leaf))).map((leaf) => [leafName(leaf), leaf]));
  const values = new Map([...free].map(([name, leaf]) => [name, recorded(leaf)]));
  const update = () => byId("results").replaceChildren(...formulas.map((pair) => result(...pair, values)));
  byId("sliders").replaceChildren(...[...free.values()].map((leaf) => slider(leaf, values, update)));
  byId("reset").hidden = !free.size;
  byId("what-if").textContent = free.size
    ? "The sliders start at this unit's values at this step. Move one, and the cell's equations give the rest."
    : followsHiddenStep
      ? "This layer reaches this step from one that is not shown, so there are no sliders here."
      : "This layer has no value that follows from one unit's gates alone, so it has no sliders.";
  update();
}

function draw() {
  const limits = [
    model().length > steps() ? `, of which the first ${steps()} are shown` : "",
    layer().width > layer().units ? `; the first ${layer().units} of ${layer().width} units` : "",
  ];
  byId("about").textContent = `${model().label} on ${model().task}: an example of ${model().length} steps${limits.join("")}.`;
  byId("step-number").textContent = step();
  drawSequence();
  byId("charts").replaceChildren();
  layer().series.filter((series) => rowOf(series).length).forEach(drawChart);
  drawMap();
  drawWhatIf();
}

function chooseLayer() {
  fill("unit", Array.from({ length: layer().units }, (_, index) => String(index)));
  fill("mapped", layer().series.map((series) => series.title).reverse());
  draw();
}

function chooseModel() {
  byId("step").max = steps() - 1;
  fill("layer", model().layers.map((each) => each.name));
  chooseLayer();
}

byId("model").onchange = chooseModel;
byId("layer").onchange = chooseLayer;
byId("unit").onchange = byId("step").oninput = window.onresize = draw;
byId("mapped").onchange = drawMap;
byId("reset").onclick = drawWhatIf;
byId("back").onclick = () => goTo(step() - 1);
byId("forward").onclick = () => goTo(step() + 1);
byId("map").onclick = (event) => goTo(stepAt(event), Math.floor((event.offsetY / event.target.clientHeight) * layer().units));
document.onkeydown = (event) => {
  const move = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
  if (!move || event.altKey || event.metaKey || event.target.matches("input, select")) return;
  event.preventDefault();
  goTo(step() + move[0], unit() + move[1]);
};

fill("model", MODELS.map((each) => each.label));
chooseModel();
