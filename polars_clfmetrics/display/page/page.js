const specs = JSON.parse(document.getElementById("specs").textContent);

// A chart takes its container's width, so it is drawn once that is visible.
async function drawVisible() {
  document.body.dataset.drawn = "no";
  const waiting = [...document.querySelectorAll(".chart")].filter(
    (chart) => chart.offsetWidth && chart.dataset.width !== String(chart.offsetWidth),
  );
  for (const chart of waiting) {
    chart.dataset.width = chart.offsetWidth;
    const spec = { ...structuredClone(specs[chart.dataset.spec]), width: chart.offsetWidth };
    chart.drawing?.finalize();
    chart.drawing = await vegaEmbed(chart, spec, { actions: false, renderer: "svg" });
  }
  document.body.dataset.drawn = "yes";
}

document.getElementById("slice")?.addEventListener("change", ({ target }) => {
  document.querySelectorAll(".panel").forEach((panel, i) => (panel.hidden = i !== target.selectedIndex));
  document.getElementById("current").textContent = ": " + target.selectedOptions[0].textContent;
  drawVisible();
});

let pending;
addEventListener("resize", () => {
  clearTimeout(pending);
  pending = setTimeout(drawVisible, 150);
});
drawVisible();
