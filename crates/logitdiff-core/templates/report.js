// Shows a window of the text and one position's top tokens. Users' text only ever goes into textContent.
(() => {
  const WINDOW = 512;
  const byId = (id) => document.getElementById(id);
  const data = JSON.parse(byId("data").textContent);
  const records = atob(data.records);
  const size = 7 + 10 * data.depth;

  const integer = (at, bytes) => (bytes ? records.charCodeAt(at) + 256 * integer(at + 1, bytes - 1) : 0);
  const float = new DataView(new ArrayBuffer(4));
  const bfloat = (at) => (float.setUint16(0, integer(at, 2)), float.getFloat32(0));
  const word = (at) => data.words[integer(at, 3) - 1];
  const ratioOf = (row) => bfloat(row * size + 3);
  const spelled = (token) => (token === undefined ? "·" : typeof token === "number" ? `#${token} ` : token);

  let total = 0;
  const stretches = data.stretches.map(([sequence, first, count]) => ({ sequence, first, count, row: (total += count) - count }));
  let chosen = { stretch: stretches[0], offset: 0 };

  function element(tag, text, parent) {
    const node = parent.appendChild(document.createElement(tag));
    node.textContent = text;
    return node;
  }

  function drawText() {
    const { stretch, offset } = chosen;
    const text = byId("text");
    const start = Math.max(0, Math.min(offset - (offset % (WINDOW / 2)) - WINDOW / 4, stretch.count - WINDOW));
    const end = Math.min(start + WINDOW, stretch.count);
    text.replaceChildren(start ? "… " : "");
    for (let at = start; at < end; at++) {
      const token = spelled(word((stretch.row + at) * size));
      const span = element("span", token.replaceAll("\\n", "↵\n"), text);
      const heat = Math.min(1, Math.log(ratioOf(stretch.row + at) / 1.5) / Math.log(20));
      if (heat > 0) span.style.background = `rgb(var(--hot) / ${0.65 * heat})`;
      if (at === offset) span.className = "chosen";
      span.onclick = () => choose(stretch.sequence, stretch.first + at);
    }
    text.append(end < stretch.count ? " …" : "");
    const top = text.querySelector(".chosen").offsetTop;
    if (top < text.scrollTop || top > text.scrollTop + text.clientHeight - 20) text.scrollTop = top - text.clientHeight / 2;
  }

  function drawDetail() {
    const row = chosen.stretch.row + chosen.offset;
    const ratio = ratioOf(row);
    const detail = byId("detail");
    const againstNoise = Number.isNaN(ratio) ? "left out of the verdict" : ratio === Infinity ? "not finite" : `${+ratio.toPrecision(2)}x the noise`;
    detail.replaceChildren();
    element("b", `Position ${chosen.stretch.first + chosen.offset}: `, detail);
    detail.append(`error ${bfloat(row * size + 5).toPrecision(2)}, ${againstNoise}`);
    const table = element("table", "", detail);
    const header = element("tr", "", table);
    for (const name of ["reference", "logprob", "candidate", "logprob"]) element("th", name, header);
    for (let rank = 0; rank < data.depth; rank++) {
      const places = [0, 1].map((side) => row * size + 7 + 5 * (side * data.depth + rank));
      const known = (at) => integer(at + 3, 2) < 65535;
      if (!places.some(known)) break;
      const line = element("tr", "", table);
      for (const at of places) {
        const token = word(at);
        element("td", known(at) ? (typeof token === "string" ? `"${token}"` : spelled(token)) : "", line).className = "tokens";
        element("td", known(at) ? (-integer(at + 3, 2) / 1000).toFixed(3) : "", line);
      }
    }
    if (data.omitted) element("p", `The last ${data.omitted} positions are in the plot only.`, detail).className = "faint";
  }

  const clamped = (stretch, position) => Math.max(0, Math.min(position - stretch.first, stretch.count - 1));

  // Goes to the nearest position that was compared.
  function choose(sequence, position) {
    const away = (stretch) => 1e9 * Math.abs(stretch.sequence - sequence) + Math.abs(stretch.first + clamped(stretch, position) - position);
    const stretch = stretches.reduce((best, next) => (away(next) < away(best) ? next : best));
    chosen = { stretch, offset: clamped(stretch, position) };
    byId("sequence").value = stretch.sequence;
    byId("position").value = stretch.first + chosen.offset;
    const { first, span } = byId("chart").dataset;
    byId("cursor").setAttribute("d", `M${(900 * (stretch.first + chosen.offset - first + 0.5)) / span} 0V200`);
    drawText();
    drawDetail();
  }

  // A pixel may stand for many positions, so a click goes to the worst of them, in any sequence.
  byId("chart").onclick = (event) => {
    const chart = byId("chart");
    const x = new DOMPoint(event.clientX, event.clientY).matrixTransform(chart.getScreenCTM().inverse()).x;
    const [from, to] = [x - 2, x + 2].map((edge) => +chart.dataset.first + Math.floor((edge / 900) * chart.dataset.span));
    let best = { ratio: -1, sequence: chosen.stretch.sequence, position: from };
    for (const { sequence, first, count, row } of stretches) {
      for (let position = Math.max(from, first); position <= Math.min(to, first + count - 1); position++) {
        const ratio = ratioOf(row + position - first);
        if (ratio > best.ratio) best = { ratio, sequence, position };
      }
    }
    choose(best.sequence, best.position);
  };
  byId("sequence").onchange = byId("position").onchange = () => choose(+byId("sequence").value, +byId("position").value);
  byId("text").onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step) choose(chosen.stretch.sequence, chosen.stretch.first + chosen.offset + step);
  };
  const buttons = [...document.querySelectorAll("#worst button")];
  const place = (button) => button.textContent.split(":").map(Number);
  for (const button of buttons) {
    button.onclick = () => (choose(...place(button)), byId("explorer").scrollIntoView({ block: "nearest" }));
  }
  choose(...(buttons.length ? place(buttons[0]) : [0, 0]));
})();
