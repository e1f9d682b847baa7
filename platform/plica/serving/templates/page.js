// Whatever a user or a study wrote enters the page as a text node, never as markup.
const form = document.querySelector("#case");
const result = document.querySelector("#result");
const token = document.querySelector("#token");
const COLOURS = ["#0b6580", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#4b3f8f"];

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function styled(made, style) {
  Object.assign(made.style, style);
  return made;
}

async function call(route, body) {
  const headers = token ? { Authorization: `Bearer ${token.value.trim()}` } : {};
  const method = body ? "POST" : "GET";
  const response = await fetch(`${form.dataset.root}/${route}`, { method, body, headers });
  if (response.status === 429) throw new Error("The server is busy. Try again in a moment.");
  const answer = await response.json().catch(() => ({ error: `HTTP ${response.status}` }));
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

function showTask([name, task]) {
  const rows = Object.entries(task.probabilities).map(([label, probability]) => {
    const percent = `${(100 * probability).toFixed(1)}%`;
    const bar = element("div", { className: "bar" }, styled(element("div"), { width: percent }));
    const parts = [element("span", {}, label), bar, element("output", {}, percent)];
    return element("div", { className: "class" }, ...parts);
  });
  const title = element("h2", {}, `${name}: `, element("b", {}, task.label));
  return element("div", { className: "task" }, title, ...rows);
}

function showTimeline({ timeline, frames }, name) {
  const [width, height] = [1100, 220];
  const canvas = element("canvas", { width, height });
  const pen = canvas.getContext("2d");
  const [start, end] = [timeline[0].time, timeline.at(-1).time];
  const x = (frame) => (width * (frame.time - start)) / (end - start || 1);
  pen.fillStyle = "#d3d9e0";
  for (const frame of timeline.filter((frame) => frame.flaw)) {
    pen.fillRect(x(frame), 0, Math.ceil(width / timeline.length) + 1, height);
  }
  pen.lineWidth = 3;
  const key = Object.keys(timeline[0].tasks[name].probabilities).map((label, at) => {
    const color = (pen.strokeStyle = COLOURS[at % COLOURS.length]);
    pen.beginPath();
    for (const frame of timeline) {
      pen.lineTo(x(frame), 2 + (height - 4) * (1 - frame.tasks[name].probabilities[label]));
    }
    pen.stroke();
    return styled(element("b", {}, `${label} `), { color });
  });
  const caption =
    `from 0 to 100%, over ${(end - start).toFixed(1)} s. The verdict rests on ${frames.used} ` +
    `of ${timeline.length} frames. Grey marks the dark, glaring and blurred ones.`;
  return element("figure", {}, canvas, element("figcaption", {}, ...key, caption));
}

function showExplanation({ task, label, maps, reports, unexplained }) {
  const figure = (shown, caption) => element("figure", {}, shown, element("figcaption", {}, caption));
  const heat = ({ input, picture }) =>
    figure(element("img", { src: picture, alt: "Heat map" }), `${input}: yellow speaks for it.`);
  const wording = ({ input, words }) => {
    const strongest = Math.max(...words.map(({ weight }) => Math.abs(weight))) || 1;
    const marked = words.map(({ text, weight }) => {
      const colour = weight > 0 ? "245 130 30" : "60 130 230";
      const background = `rgb(${colour} / ${(0.7 * Math.abs(weight)) / strongest})`;
      return styled(element("span", {}, text), { background });
    });
    return figure(element("p", {}, ...marked), `${input}: orange speaks for it, blue against.`);
  };
  return [
    element("h2", {}, `What “${task}: ${label}” rests on`),
    element("small", {}, "This shows what the model used, not where the disease is."),
    ...maps.map(heat),
    ...reports.map(wording),
    ...unexplained.map((name) => element("p", {}, `The model of ${name} gives no heat map.`)),
  ];
}

async function showCard() {
  const card = await call("card");
  const number = (value) => value?.toFixed(2) ?? "–";
  const scores = Object.entries(card.tasks ?? {}).map(
    ([name, { auroc }]) =>
      `${name}: AUROC ${number(auroc.estimate)} (${100 * card.level}% interval ` +
      `${number(auroc.low)} to ${number(auroc.high)}), ${card.method}, ${card.subjects} subjects.`,
  );
  const warnings = [...(card.cautions ?? []), ...(card.findings ?? [])].map((w) => w.message);
  const lines = [...scores, ...warnings].map((line) => element("p", {}, line));
  document.querySelector("#card").replaceChildren(...lines);
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const body = new FormData();
  for (const field of form.querySelectorAll("[data-input]")) {
    for (const value of field.files ?? [field.value]) body.append(field.dataset.input, value);
  }
  form.inert = true;
  result.replaceChildren("Working…");
  try {
    const answer = await call(form.querySelector("#explain").checked ? "explain" : "predict", body);
    result.replaceChildren(
      ...Object.entries(answer.tasks).map(showTask),
      ...Object.keys(answer.timeline ? answer.tasks : {}).map((name) => showTimeline(answer, name)),
      ...(answer.explanation ? showExplanation(answer.explanation) : []),
      element("small", {}, `Calibrated probabilities, from version ${answer.model.version}.`),
    );
    showCard();
  } catch (error) {
    result.replaceChildren(element("p", { className: "error", role: "alert" }, error.message));
  }
  form.inert = false;
});

// An answer must not stand beside a case that it was not given for.
form.addEventListener("input", () => result.replaceChildren());
if (!token) showCard();
