// A host's risk over time.

function riskChart(row, events) {
  const width = byId("sheet-body").clientWidth;
  const [left, right, top, bottom] = [46, width - 20, 10, 140];
  const [first, last] = [data.trend[0].time, data.trend.at(-1).time];
  const highest = Math.max(1, ...data.trend.flatMap((point) => [point.risk[row], point.edge]));
  const power = 10 ** Math.floor(Math.log10(highest));
  const ceiling = [1, 2, 3, 4, 6, 8, 10].find((factor) => factor * power >= highest) * power;
  const x = (time) => left + ((right - left) * (time - first)) / (last - first);
  const y = (value) => bottom - ((bottom - top) * value) / ceiling;
  // A list on which the host was down or absent leaves a gap.
  const line = (style, of) => {
    const step = (point, i) => `${i && of(data.trend[i - 1]) !== null ? "L" : "M"}${x(point.time)} ${y(of(point))}`;
    return svg("path", { class: `line ${style}`, d: data.trend.map((point, i) => (of(point) === null ? "" : step(point, i))).join("") });
  };
  const triangle = (across, down) => svg("path", { class: "incident", d: `M${across} ${down}l5 9h-10z` });
  const during = events.filter(({ start, seconds }) => start <= last && (seconds === null || start + seconds >= first));
  const band = (style, { start, seconds }) => {
    const [from, to] = [x(Math.max(start, first)), x(Math.min(start + (seconds ?? Infinity), last))];
    return svg("rect", { class: style, x: from, y: top, width: Math.max(to - from, 1), height: bottom - top });
  };
  const unseen = during.filter(({ kind }) => kind === "Unobserved");
  const down = during.filter((event) => event.seconds !== 0 && (isIncident(event) || event.kind === "Outage"));
  const dot = (point) =>
    svg("circle", { class: "mark", cx: x(point.time), cy: y(point.risk[row]), r: 3.5 }, svg("title", {}, `${day(point.time)}: ${percent(point.risk[row])}`));
  const chart = svg(
    "svg",
    { class: "chart", viewBox: `0 0 ${width} 172`, role: "img", "aria-label": `Risk from ${day(first)} to ${day(last)}` },
    unseen.map((event) => band("unseen", event)),
    down.map((event) => band("downtime", event)),
    ...[0, ceiling / 2, ceiling].flatMap((value) => [
      svg("path", { class: "grid", d: `M${left} ${y(value)}H${right}` }),
      svg("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, `${+(value / 1e4).toPrecision(2)}%`),
    ]),
    ...(last - first > 2 * DAY ? [first, (first + last) / 2, last] : [first, last]).map((time) => svg("text", { x: x(time), y: 167, "text-anchor": "middle" }, day(time))),
    line("count", (point) => point.edge),
    line("list", (point) => point.risk[row]),
    ...data.trend.filter((point) => point.risk[row] !== null).map(dot),
    ...during.filter((event) => isIncident(event) && event.start >= first).map(({ start }) => triangle(x(start), bottom + 2)),
  );
  const key = (shape, label) => html("span", {}, svg("svg", { class: "key", viewBox: "0 0 28 10", "aria-hidden": true }, shape), label);
  const stroke = (style) => svg("path", { class: `line ${style}`, d: "M1 5h26" });
  const keys = [key(stroke("list"), "This host"), key(stroke("count"), "Risk needed to be in the top"), key(triangle(22, 0), "Incident")];
  const patch = (style) => svg("rect", { class: style, x: 8, width: 20, height: 10 });
  if (down.length) keys.push(key(patch("downtime"), "Down"));
  if (unseen.length) keys.push(key(patch("unseen"), "Unobserved"));
  return [chart, html("p", { class: "keys" }, keys)];
}
