// All about the selected line.

const EFFECTS = {
  none: "None. It was never sent",
  stopped: "Stopped. Its work is not going on",
  finished: "Finished. It ran to its own end",
  unknown: "Unknown",
};
const SLOWEST = 5;

const section = (heading, ...children) => make("section", "", make("h3", "", heading), ...children);
const command = (text) => make("code", "command", text);
const callout = (tone, heading, ...parts) => make("div", `callout ${tone}`, make("strong", "", heading), ...parts);
const spread = (left, right) => make("div", "spread", left, make("span", "quiet", right));

function calloutsOf({ failure, effect, question, answer }) {
  const doubt = "It may have acted, and may be acting still. Check before you run it again.";
  const hint = failure?.hint && make("p", "", make("b", "", "Next: "), failure.hint);
  return [
    failure && callout("failed", failure.kind, make("p", "", failure.message), hint),
    effect === "unknown" && callout("interrupted", "Its effect is unknown", make("p", "", doubt)),
    question && callout("paused", `Waiting for ${question.wanted}`, make("p", "", question.message), command(answer)),
  ];
}

function factsOf(line) {
  const waits = line.attempts.flatMap((attempt) => attempt.waits ?? []);
  const wanted = [...new Set(waits.map((wait) => wait[2] ?? "a pause to end"))].join(", ");
  const [tokensIn, tokensOut] = ["tokens_in", "tokens_out"].map((name) => total(line.attempts, (each) => each[name]));
  const facts = [
    ["Started", line.ran && line.depth && `${duration(line.attempts[0].start)} into the run`],
    ["Took", line.ran && duration(line.took) + (line.critical && line.depth ? ", on the critical path" : "")],
    ["Waited", waits.length && `${duration(total(waits, ([start, end]) => end - start))}, for ${wanted}`],
    ["Effect", EFFECTS[line.effect]],
    ["Cost", line.cost && dollars(line.cost)],
    ["Tokens", tokensIn + tokensOut && `${number(tokensIn)} in, ${number(tokensOut)} out`],
    ...(line.facts ?? []),
  ].filter(([, value]) => value);
  return facts.length && make("dl", "facts", facts.flatMap(([name, value]) => [make("dt", "", name), make("dd", "", value)]));
}

function attemptsOf(line) {
  const items = line.attempts.map(({ state, start, end, cost, failure }, index) => {
    const kind = (index === line.attempts.length - 1 ? line.failure : failure)?.kind;
    const name = make("span", "", `${index + 1}. `, make("span", `toned ${state}`, inWords(state)), kind && ` (${kind})`);
    const isNews = failure && failure.message !== (line.attempts[index - 1]?.failure ?? line.failure)?.message;
    const why = isNews && make("p", "quiet", failure.message);
    return make("li", "", spread(name, (cost ? `${dollars(cost)} · ` : "") + duration(end - start)), why);
  });
  return items.length > 1 && section("Attempts", make("ol", "", items));
}

function textOf({ heading, text, cut }, line) {
  const body = make("pre", "", text);
  const whole = line.command && [" See it all with ", command(line.command)];
  return section(heading, body, cut && make("p", "cut quiet", `${count(cut, "more character")} left out.`, whole));
}

function slowestOnThePath(goTo) {
  const slowest = steps.filter((step) => step.critical).sort((a, b) => b.took - a.took).slice(0, SLOWEST);
  const items = slowest.map((step) => {
    const link = make("button", "link", step.name);
    link.onclick = () => goTo(step);
    return make("li", "", spread(link, duration(step.took)));
  });
  return items.length > 1 && section("Slowest on the critical path", make("ol", "", items));
}

function showDetails(line, goTo) {
  const headline = make("div", "headline", make("h2", "", line.name), make("span", `pill ${line.state}`, inWords(line.state)));
  headline.append(...(line.tags ?? []).map((tag) => make("span", "tag", tag)));
  const parts = [
    make("div", "", headline, make("p", "quiet", line.title && make("code", "", line.title), line.title && line.about && " · ", line.about)),
    ...calloutsOf(line),
    factsOf(line),
    attemptsOf(line),
    !line.depth && slowestOnThePath(goTo),
    ...(line.texts ?? []).map((text) => textOf(text, line)),
  ];
  byId("details").replaceChildren(...parts.filter(Boolean));
  byId("details").scrollTop = 0;
}
