const embedded = (id) => JSON.parse(document.getElementById(id).textContent);
const specs = embedded("specs");

// A chart takes its container's width, so it is drawn again when that changes.
async function draw() {
  document.body.dataset.drawn = "no";
  for (const chart of document.querySelectorAll(".chart")) {
    const width = chart.offsetWidth;
    if (chart.drawnAt === width) continue;
    chart.drawnAt = width;
    chart.drawing?.finalize();
    const spec = { ...structuredClone(specs[chart.dataset.spec]), width };
    chart.drawing = await vegaEmbed(chart, spec, { actions: false, renderer: "svg" });
  }
  document.body.dataset.drawn = "yes";
}

// Numbers sort as numbers, with the undefined last either way.
function sort(table, head) {
  const direction = head.ariaSort === "ascending" ? -1 : 1;
  const letters = new Intl.Collator(undefined, { numeric: true });
  const keyed = [...table.tBodies[0].rows].map((row) => {
    const text = row.cells[head.cellIndex].firstChild?.textContent ?? "";
    return { row, text, number: parseFloat(text.replaceAll(",", "").replace("−", "-")) };
  });
  const byText = (a, b) => direction * letters.compare(a.text, b.text);
  const byNumber = (a, b) => isNaN(a.number) - isNaN(b.number) || direction * (a.number - b.number);
  keyed.sort(head.classList.contains("text") ? byText : byNumber);
  table.tBodies[0].replaceChildren(...keyed.map(({ row }) => row));
  for (const other of head.parentNode.cells) other.ariaSort = null;
  head.ariaSort = direction > 0 ? "ascending" : "descending";
}

function searchBox(table) {
  const rows = [...table.tBodies[0].rows];
  const box = Object.assign(document.createElement("input"), { type: "search", className: "screen" });
  box.placeholder = box.ariaLabel = `Search ${rows.length.toLocaleString("en")} rows`;
  box.addEventListener("input", () => {
    const wanted = box.value.trim().toLowerCase();
    for (const row of rows) {
      const names = [...row.querySelectorAll(".text")].map((cell) => cell.textContent).join(" ");
      row.classList.toggle("unmatched", !names.toLowerCase().includes(wanted));
    }
  });
  return box;
}

function addControls(root) {
  for (const table of root.querySelectorAll("table")) {
    const rows = table.tBodies[0].rows.length;
    if (rows < 3 || table.querySelector(".tinted")) continue;
    for (const head of table.tHead.rows[0].cells) {
      const button = document.createElement("button");
      button.append(...head.childNodes);
      button.addEventListener("click", () => sort(table, head));
      head.append(button);
    }
    if (rows > 12) table.closest(".table").prepend(searchBox(table));
  }
}

async function unpacked(packed) {
  const bytes = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).text();
}

const panel = document.getElementById("panel");
const whole = panel?.innerHTML;
let panels;
document.getElementById("slice")?.addEventListener("change", async ({ target }) => {
  const index = target.selectedIndex;
  const html = index ? await unpacked((panels ??= embedded("panels"))[index - 1]) : whole;
  if (index !== target.selectedIndex) return; // another was chosen meanwhile
  panel.innerHTML = html;
  document.getElementById("current").textContent = target.selectedOptions[0].textContent;
  addControls(panel);
});

let pending;
addEventListener("resize", () => {
  clearTimeout(pending);
  pending = setTimeout(draw, 150);
});
addControls(document);
draw();
