// Draws the timeline of every report on the page that has none yet. Users' names are only ever set as text.
for (const root of document.querySelectorAll(".nkilib-report:not([data-drawn])")) {
  root.dataset.drawn = "yes";
  const AXIS = 22, TRACK = 32, BAR = 22; // heights, in pixels
  const NARROWEST_BAR = 3; // narrower instructions are shown together, by how much of each pixel they fill
  const SHORTEST_VIEW_NS = 20;
  const data = JSON.parse(root.querySelector("script").textContent);
  const canvas = root.querySelector("canvas"), pen = canvas.getContext("2d");
  const critical = new Set(data.critical);
  const total = Math.max(data.total, SHORTEST_VIEW_NS);
  const height = AXIS + TRACK * data.tracks.length;
  let from = 0, length = total, width = 1, drawIsDue = false, colors;
  canvas.style.height = `${height}px`;

  const xOf = (ns) => ((ns - from) / length) * width;
  const nsAt = (x) => from + (x / width) * length;
  const inWords = (ns) => `${(ns / 1000).toLocaleString("en", { maximumFractionDigits: 3 })} us`;

  const drawAxis = () => {
    const least = (length * 110) / width, power = 10 ** Math.floor(Math.log10(least));
    const step = [1, 2, 5, 10].map((factor) => factor * power).find((each) => each >= least);
    for (let ns = Math.ceil(from / step) * step; ns < from + length; ns += step) {
      pen.fillStyle = colors.rule;
      pen.fillRect(xOf(ns), 0, 1, height);
      pen.fillStyle = colors.text;
      pen.fillText(inWords(ns), xOf(ns) + 4, 15);
    }
  };

  const drawBar = (start, end, top, color, label) => {
    const left = Math.max(xOf(start), 0), room = Math.min(xOf(end), width) - left;
    pen.fillStyle = colors.waiting; // this stays if the colour is not a valid one
    pen.fillStyle = color;
    pen.fillRect(left, top, Math.max(room - 1, 1), BAR);
    if (room > 40 && pen.measureText(label).width < room - 8) {
      pen.fillStyle = "white";
      pen.fillText(label, left + 4, top + 15);
    }
  };

  const drawTrack = (track, top) => {
    for (const span of track.spans) {
      if (span.end >= from && span.start <= from + length) drawBar(span.start, span.end, top, span.color, span.label);
    }
    const filled = { critical: new Float32Array(width), other: new Float32Array(width) };
    for (const index of track.instructions) {
      if (data.start[index] > from + length) break;
      if (Math.max(data.end[index], data.result[index]) < from) continue;
      const left = xOf(data.start[index]), right = xOf(data.end[index]);
      const kind = critical.has(index) ? "critical" : "other";
      if (track.isDma && xOf(data.result[index]) - right >= NARROWEST_BAR) {
        pen.fillStyle = colors.waiting;
        pen.fillRect(right, top + BAR + 1, xOf(data.result[index]) - right, 2);
      }
      if (right - left < NARROWEST_BAR) {
        for (let x = Math.max(Math.floor(left), 0); x < Math.min(right, width); x++) {
          filled[kind][x] += Math.min(right, x + 1) - Math.max(left, x);
        }
      } else if (right > 0) {
        drawBar(data.start[index], data.end[index], top, colors[kind], data.calls[data.call[index]].split(" ")[0]);
      }
    }
    for (let x = 0; x < width; x++) {
      let bottom = top + BAR;
      for (const kind of ["critical", "other"]) {
        const tall = filled[kind][x] && Math.min(Math.max(filled[kind][x] * BAR, 1), bottom - top);
        pen.fillStyle = colors[kind];
        pen.fillRect(x, (bottom -= tall), 1, tall);
      }
    }
  };

  const draw = () => {
    drawIsDue = false;
    const style = getComputedStyle(root), named = (name) => [name, style.getPropertyValue(`--${name}`)];
    colors = { text: style.color, ...Object.fromEntries(["critical", "other", "waiting", "rule"].map(named)) };
    width = Math.max(canvas.clientWidth, 1);
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "12px system-ui, sans-serif";
    drawAxis();
    data.tracks.forEach((track, row) => drawTrack(track, AXIS + row * TRACK + (TRACK - BAR) / 2));
  };

  const show = (newFrom, newLength) => {
    length = newLength;
    from = Math.min(Math.max(newFrom, 0), total - length);
    if (!drawIsDue) requestAnimationFrame(draw);
    drawIsDue = true;
  };

  const zoom = (factor, x) => {
    const newLength = Math.min(Math.max(length * factor, SHORTEST_VIEW_NS), total);
    show(nsAt(x) - (x / width) * newLength, newLength);
  };

  const describe = (x, y) => {
    const track = data.tracks[Math.floor((y - AXIS) / TRACK)];
    const isUnder = (start, end) => xOf(start) - 1 <= x && x <= xOf(end) + 1;
    const index = track?.instructions.findLast((each) => isUnder(data.start[each], data.end[each]));
    if (index === undefined) {
      const span = track?.spans.findLast((each) => isUnder(each.start, each.end));
      return span && `${span.label}: from ${inWords(span.start)} to ${inWords(span.end)}`;
    }
    const [start, end, result, cause] = [data.start, data.end, data.result, data.cause].map((column) => column[index]);
    const times = `starts at ${inWords(start)}, is busy for ${end - start} ns, and has its result after ${result - start} ns`;
    const wait = cause < 0 ? "" : `It waited for ${data.waits[data.reason[index]]} ${data.calls[data.call[cause]]}.`;
    return `${data.calls[data.call[index]]} ${times}.\n${wait}`;
  };

  canvas.addEventListener("pointerdown", (event) => canvas.setPointerCapture(event.pointerId));
  canvas.addEventListener("pointermove", (event) => {
    if (event.buttons) return show(nsAt(-event.movementX), length);
    const words = describe(event.offsetX, event.offsetY);
    if (words) root.querySelector(".detail").textContent = words;
  });
  const onWheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return; // a plain scroll moves the page
    event.preventDefault();
    zoom(Math.exp(event.deltaY / 200), event.offsetX);
  };
  canvas.addEventListener("wheel", onWheel, { passive: false });
  canvas.addEventListener("dblclick", (event) => zoom(1 / 4, event.offsetX));
  canvas.addEventListener("keydown", (event) => {
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (direction) show(from + (direction * length) / 4, length);
  });
  for (const button of root.querySelectorAll("button")) {
    button.addEventListener("click", () => zoom(Number(button.dataset.zoom) || Infinity, width / 2));
  }
  draw();
  new ResizeObserver(draw).observe(canvas);
}
