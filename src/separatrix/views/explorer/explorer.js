// The explorer's page, for a browser tab and a notebook alike. It only draws: `ask` takes each
// state to the library, which fits the model and answers with the lines and scores.

const SIZE = 600, LEFT = 66, BOTTOM = 58;
const MODELS = {
  logistic: ["Logistic", "C"],
  "linear-svm": ["Linear SVM", "C"],
  "rbf-svm": ["RBF SVM", "C", "gamma"],
  perceptron: ["Perceptron"],
  knn: ["kNN", "k"],
};
const SHAPES = ["M-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0", "M0-6.5l6 10.5h-12z"];
const SVG_TAGS = new Set(["svg", "g", "path", "rect", "text", "circle"]);

// Children that are strings become text nodes, so no name can be markup.
function make(tag, attributes = {}, ...children) {
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const short = (value) => String(Number(value.toPrecision(3))).replace("-", "−");

function slider(name, min, max, step, onMove, fromSlider = (value) => value) {
  const input = make("input", { type: "range", name, min, max, step, "aria-label": name });
  const output = make("output");
  const control = {
    input,
    row: make("label", { class: "sx-slider" }, make("span", {}, name), input, output),
    value: 0,
    set(value, position = value) {
      [control.value, input.value, output.textContent] = [value, position, short(value)];
    },
  };
  input.addEventListener("input", () => {
    control.set(fromSlider(input.valueAsNumber), input.value);
    onMove();
  });
  return control;
}

function choices(labels, onPick) {
  const buttons = labels.map((label) => make("button", { type: "button" }, ...[label].flat()));
  const pick = (chosen) => buttons.forEach((each, k) => each.setAttribute("aria-pressed", k === chosen));
  buttons.forEach((button, k) => button.addEventListener("click", () => (pick(k), onPick(k))));
  pick(0);
  return make("div", { class: "sx-choices" }, ...buttons);
}

const icon = (label) =>
  make("svg", { viewBox: "-7 -7 14 14", class: "sx-icon" }, make("path", { d: SHAPES[label], class: `sx-class${label}` }));

class Plot {
  constructor() {
    this.layers = Object.fromEntries(
      ["region", "margins", "boundary", "support", "wrong"].map((name) => [name, make("path", { class: `sx-${name}` })]),
    );
    const { region, margins, boundary, support, wrong } = this.layers;
    [this.axes, this.dots] = [make("g", { class: "sx-axes" }), make("g")];
    this.ground = make("rect", { width: SIZE, height: SIZE, class: "sx-ground" });
    this.node = make(
      "svg",
      { viewBox: `${-LEFT} -6 ${SIZE + LEFT + 12} ${SIZE + BOTTOM + 6}`, class: "sx-plot", role: "img" },
      this.ground, region, this.axes, margins, boundary, this.dots, support, wrong,
    );
  }

  place([x, y]) {
    const [left, bottom, side] = this.view;
    return [((x - left) / side) * SIZE, SIZE - ((y - bottom) / side) * SIZE].map((v) => v.toFixed(1));
  }

  pointAt(event) {
    const [box, [left, bottom, side]] = [this.ground.getBoundingClientRect(), this.view];
    const inside = (share) => Math.min(1, Math.max(0, share));
    const shares = [(event.clientX - box.left) / box.width, (box.bottom - event.clientY) / box.height];
    return [left, bottom].map((start, k) => Number((start + side * inside(shares[k])).toFixed(4)));
  }

  showScene({ view, ticks, names }) {
    this.view = view;
    const across = ticks[0].map(([at, words]) => make("text", { x: this.place([at, 0])[0], y: SIZE + 20 }, words));
    const up = ticks[1].map(([at, words]) =>
      make("text", { transform: `translate(-10 ${this.place([0, at])[1]}) rotate(-90)` }, words));
    this.axes.replaceChildren(
      ...across, ...up,
      make("text", { x: SIZE / 2, y: SIZE + 50, class: "sx-name" }, `${names[0]} (w1)`),
      make("text", { transform: `translate(-42 ${SIZE / 2}) rotate(-90)`, class: "sx-name" }, `${names[1]} (w2)`),
    );
    this.node.setAttribute("aria-label", `Points and a boundary, over ${names.join(" and ")}`);
  }

  showPoints(points, labels) {
    this.scale = points.length > 300 ? 0.7 : 1.15;
    this.dots.replaceChildren(...labels.map((label) => make("path", { d: SHAPES[label], class: `sx-class${label}` })));
    points.forEach((point, k) => this.move(k, point));
  }

  move(k, point) {
    this.dots.children[k].setAttribute("transform", `translate(${this.place(point)}) scale(${this.scale})`);
  }

  showFit(fit, points) {
    const [r, arm] = [9 * this.scale, 6 * this.scale];
    const lines = (list = []) => list.map((line) => `M${line.map((point) => this.place(point)).join("L")}`);
    const marks = (rows = [], shape) => rows.filter((k) => points[k]).map((k) => `M${this.place(points[k])}${shape}`);
    const paths = {
      region: lines(fit.region),
      margins: lines(fit.margins),
      boundary: lines(fit.boundary),
      support: marks(fit.support, `m${-r} 0a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`),
      wrong: marks(fit.wrong, `m${-arm} ${-arm}l${2 * arm} ${2 * arm}m0 ${-2 * arm}l${-2 * arm} ${2 * arm}`),
    };
    for (const [name, parts] of Object.entries(paths)) this.layers[name].setAttribute("d", parts.join(""));
  }
}

export function mount(root, scenes, ask) {
  const plot = new Plot();
  let scene, points, labels, model = "logistic", tool = 0, isByHand = false, dragged = -1;
  let isBusy = false, isStale = false;

  const refit = () => ((isByHand = false), update());
  const logSlider = (name, min, max) => slider(name, min, max, 0.05, refit, (power) => 10 ** power);
  const knobs = { C: logSlider("C", -3, 3), gamma: logSlider("gamma", -2, 1.5), k: slider("k", 1, 49, 2, refit) };
  knobs.C.set(1, 0), knobs.gamma.set(1, 0), knobs.k.set(5);
  const plane = ["w1", "w2", "b"].map((name) => slider(name, -1, 1, "any", () => ((isByHand = true), update())));
  const stats = ["accuracy", "loss", "misclassified"].map((name) =>
    make("div", { "data-stat": name }, make("b"), make("span", {}, name)));
  const [note, status, tools] = [make("p", { class: "sx-note" }), make("p", { class: "sx-note", role: "status" }), make("div")];
  const again = make("button", { type: "button" }, "Refit");
  const picker = make("select", { "aria-label": "Data" }, ...scenes.map(({ title }) => make("option", {}, title)));
  const reset = make("button", { type: "button" }, "Reset points");
  const byHand = make("section", {}, make("h2", {}, "The line, by hand", again), ...plane.map(({ row }) => row));

  // One request at a time, always for the latest state, so a fast drag builds no queue.
  async function update() {
    isStale = true;
    if (isBusy) return;
    isBusy = true;
    root.setAttribute("aria-busy", true);
    while (isStale) {
      isStale = false;
      const request = { points, labels, model, view: scene.view, plane: isByHand ? plane.map(({ value }) => value) : null };
      for (const [name, { value }] of Object.entries(knobs)) request[name] = value;
      const fit = await ask(request).catch(() => ({ error: "The server has stopped." }));
      show(fit, request);
    }
    isBusy = false;
    root.setAttribute("aria-busy", false);
  }

  function show(fit, request) {
    plot.showFit(fit, points);
    const values = fit.error ? [] : [`${(100 * fit.accuracy).toFixed(1)}%`, fit.loss && short(fit.loss[1]), fit.wrong.length];
    stats.forEach((stat, k) => (stat.firstChild.textContent = values[k] ?? "–"));
    stats[1].lastChild.textContent = fit.loss ? `${fit.loss[0].replace(" loss", "")} loss` : "loss";
    if (fit.plane && !request.plane && !isByHand) {
      const reach = 2 * Math.max(Math.hypot(fit.plane[0], fit.plane[1]), 0.1);
      const [left, bottom, side] = scene.view;
      const limits = [reach, reach, Math.max(reach * (Math.hypot(left + side / 2, bottom + side / 2) + side / 4), 1.5 * Math.abs(fit.plane[2]))];
      plane.forEach((each, k) => (Object.assign(each.input, { min: -limits[k], max: limits[k] }), each.set(fit.plane[k])));
    }
    again.disabled = !isByHand;
    const marks = ["× marks a mistake", ...(fit.support?.length ? [`rings mark the ${fit.support.length} support vectors`] : [])];
    status.textContent = fit.error ?? `${request.plane ? "Your line" : "Fitted"}: ${marks.join(", and ")}.`;
  }

  function pickModel(k) {
    model = Object.keys(MODELS)[k];
    for (const [name, { row }] of Object.entries(knobs)) row.hidden = !MODELS[model].slice(1).includes(name);
    byHand.hidden = model === "rbf-svm" || model === "knn";
    refit();
  }

  function load() {
    scene = scenes[picker.selectedIndex];
    [points, labels, tool] = [[...scene.points], [...scene.labels], 0];
    note.textContent = scene.note;
    tools.replaceChildren(choices([...scene.classes.map((name, k) => [icon(k), name]), "Remove"], (k) => (tool = k)));
    plot.showScene(scene);
    plot.showPoints(points, labels);
    pickModel(Object.keys(MODELS).indexOf(model));
  }

  plot.node.addEventListener("pointerdown", (event) => {
    const at = plot.pointAt(event);
    const distances = points.map(([x, y]) => Math.hypot(x - at[0], y - at[1]));
    const nearest = distances.indexOf(Math.min(...distances));
    const isOnPoint = distances[nearest] < scene.view[2] * (event.pointerType === "touch" ? 0.035 : 0.015);
    if (tool === 2) {
      if (isOnPoint) [points, labels].forEach((list) => list.splice(nearest, 1));
    } else {
      if (!isOnPoint) points.push(at), labels.push(tool);
      dragged = isOnPoint ? nearest : points.length - 1;
      plot.node.setPointerCapture(event.pointerId);
    }
    plot.showPoints(points, labels);
    update();
  });
  plot.node.addEventListener("pointermove", (event) => {
    if (dragged < 0) return;
    plot.move(dragged, (points[dragged] = plot.pointAt(event)));
    update();
  });
  plot.node.addEventListener("lostpointercapture", () => (dragged = -1));
  picker.addEventListener("change", load);
  reset.addEventListener("click", load);
  again.addEventListener("click", refit);

  root.classList.add("sx", "tex2jax_ignore", "mathjax_ignore");
  root.replaceChildren(
    make("div", { class: "sx-stage" }, make("div", { class: "sx-stats" }, ...stats), plot.node, status),
    make(
      "div", { class: "sx-panel" },
      make("section", {}, make("h2", {}, "Model"), choices(Object.values(MODELS).map(([title]) => title), pickModel), ...Object.values(knobs).map(({ row }) => row)),
      byHand,
      make("section", {}, make("h2", {}, "Data", reset), picker, note),
      make("section", {}, make("h2", {}, "Click to add a point, or drag one"), tools),
    ),
  );
  load();
}

// The notebook widget's entry point.
export default {
  render({ model, el }) {
    const waiting = new Map();
    model.on("msg:custom", ({ id, answer }) => (waiting.get(id)?.(answer), waiting.delete(id)));
    mount(el, model.get("scenes"), (request) => new Promise((resolve) => {
      const id = Math.random();
      waiting.set(id, resolve);
      model.send({ id, request });
    }));
  },
};
