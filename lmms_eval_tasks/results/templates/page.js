for (const heading of document.querySelectorAll("th")) {
  heading.addEventListener("click", () => {
    const body = heading.closest("table").tBodies[0];
    const descending = heading.getAttribute("aria-sort") !== "descending";
    for (const other of heading.parentNode.children) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
    const sign = descending ? -1 : 1;
    const rows = [...body.rows].sort((first, second) => {
      const [a, b] = [first, second].map((row) => row.cells[heading.cellIndex]);
      if (a.dataset.value === undefined) return sign * a.textContent.localeCompare(b.textContent, "en", { numeric: true });
      const undefinedLast = (a.dataset.value === "") - (b.dataset.value === "");
      return undefinedLast || sign * (a.dataset.value - b.dataset.value);
    });
    body.append(...rows);
  });
}

// Text only ever enters the page as text nodes.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function card(failure, media) {
  const uri = media[failure.medium];
  const article = make("article", {}, make("p", { className: "note" }, failure.heading));
  if (uri) article.append(uri.startsWith("data:audio") ? make("audio", { src: uri, controls: true }) : make("img", { src: uri, alt: failure.heading }));
  for (const line of failure.lines) {
    const words = line.words.map(([text, changed]) => (changed ? make("mark", {}, text) : text));
    article.append(make("p", {}, make("b", {}, line.label + ": "), ...words, " \u2192 ", make("span", { className: line.wrong ? "wrong" : "" }, line.reply)));
    if (line.trace) article.append(make("details", {}, make("summary", {}, "Trace"), make("pre", {}, line.trace)));
  }
  return article;
}

const data = document.getElementById("data");
if (data) {
  const { runs, media } = JSON.parse(data.textContent);
  const [choice, search, list, more, count] = ["run", "search", "failures", "more", "count"].map((id) => document.getElementById(id));
  choice.append(...runs.map((run) => make("option", {}, run.name)));
  let shown = 10;
  const draw = () => {
    const run = runs[choice.selectedIndex];
    const text = (failure) => [failure.heading, ...failure.lines.flatMap((line) => [line.reply, line.words.map(([word]) => word).join("")])].join(" ");
    const matching = run.failures.filter((failure) => text(failure).toLowerCase().includes(search.value.toLowerCase()));
    list.replaceChildren(...matching.slice(0, shown).map((failure) => card(failure, media)));
    count.textContent = `${matching.length} listed, of ${run.total} in this run`;
    more.hidden = matching.length <= shown;
  };
  for (const control of [choice, search]) control.addEventListener("input", () => ((shown = 10), draw()));
  more.addEventListener("click", () => ((shown += 20), draw()));
  draw();
}
